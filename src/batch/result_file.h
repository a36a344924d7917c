#pragma once

#include <optional>

#include "attn_run/base/descriptor.h"
#include "check.h"
#include "items.h"

namespace attn_run::batch {

// Where result lines go. A regular file is locked, and only ever grows by whole lines.
class ResultFile {
 public:
  ResultFile(const std::filesystem::path& path, bool overwrite);

  // Takes from `items` those that the file already answers, and drops a torn last line. Any other
  // difference is an Error, and changes nothing. Returns false if `go_on` stopped it.
  bool resume(ItemReader& items, const Checks& checks, Tally& tally,
              const std::function<bool(const Tally&)>& go_on);

  void append(std::string_view lines);
  void finish();

 private:
  struct Line {
    std::string_view text;
    bool whole;
  };

  std::optional<Line> read_line();
  void verify(Line line, const Item& item, const Checks& checks, Tally& tally);
  [[noreturn]] void refuse(uint64_t line, std::string_view why) const;
  void cut_to_whole_lines();

  bool is_regular_;
  Descriptor file_;
  uint64_t whole_bytes_ = 0;
  std::string buffer_;  // while resuming
  size_t buffer_used_ = 0;
};

}  // namespace attn_run::batch
