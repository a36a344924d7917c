#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/descriptor.h"

namespace attn_run {

// The bytes of a pipe, or of a file that must give the same bytes each time that it is read.
class SteadyFile {
 public:
  explicit SteadyFile(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  bool is_regular() const { return S_ISREG(opened_.st_mode); }
  bool readable(int milliseconds) const;

  // The next bytes, which last until the next call. None at the end.
  std::string_view read();
  // For a regular file.
  void rewind();
  // An Error unless the file under this name, if there still is one, starts with all that was read.
  void check_unchanged() const;

  uint64_t position() const { return position_; }
  // As it is now. Nothing for a pipe.
  std::optional<uint64_t> size() const;

 private:
  std::string_view read_span(const Descriptor& file, size_t index, char* into) const;
  void check_spans(const Descriptor& file, size_t first, size_t end) const;

  std::filesystem::path path_;
  Descriptor file_;
  struct stat opened_ = {};
  uint64_t origin_ = 0;  // where stdin stood; the positions below count from it
  uint64_t position_ = 0;
  uint64_t seen_ = 0;             // the furthest position so far
  std::vector<uint64_t> hashes_;  // of each span, up to `seen_`
  bool rewound_ = false;
  std::unique_ptr<char[]> buffer_;
};

}  // namespace attn_run
