#pragma once

#include <iconv.h>
#include <zlib.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rows_file.h"

namespace attn_run {

// A file's bytes as UTF-8, a block at a time: through zlib if it is `packed`, then through iconv.
class TextDecoder {
 public:
  TextDecoder(SteadyFile& file, bool packed, const std::optional<std::string>& encoding);
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;
  ~TextDecoder();

  // Whether read() would return at once, after waiting so long.
  bool readable(int milliseconds) const;

  // Some text, perhaps none, which lasts until the next call. An Error leads with the file's name.
  std::string_view read();
  bool ended() const { return ended_; }

  // How many of the file's bytes the text so far was made of.
  uint64_t bytes_used() const { return file_.position() - unused_.size(); }

 private:
  static constexpr size_t block_bytes = 65536;

  std::string_view take_block();
  std::string_view unpack();
  std::string_view convert(std::string_view bytes);

  SteadyFile& file_;
  std::string_view unused_;  // of the file's latest bytes
  bool ended_ = false;

  std::optional<z_stream> zip_;
  std::array<char, block_bytes> unpacked_;
  bool zip_has_more_ = false;  // output, with no more input
  bool zip_is_whole_ = false;  // one member has ended, and no other begun

  std::string encoding_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_;
  std::string unconverted_;  // the start of a character
  std::string converted_;
  uint64_t line_ = 1;
};

// Whether --encoding names UTF-8 itself.
bool is_utf8(const std::string& encoding);

}  // namespace attn_run
