#include "attn_run/base/utf8.h"

#include <utf8proc.h>

#include <cstring>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

// The length of the first character, or 0 if it is not well-formed.
size_t first_character(std::string_view bytes, int32_t& code) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  const auto length = utf8proc_iterate(data, static_cast<utf8proc_ssize_t>(bytes.size()), &code);
  return length > 0 ? static_cast<size_t>(length) : 0;
}

// Most text is ASCII, which can be checked eight bytes at a time.
bool starts_with_ascii_word(std::string_view bytes) {
  uint64_t word = 0;
  if (bytes.size() < sizeof word) return false;
  std::memcpy(&word, bytes.data(), sizeof word);
  return (word & 0x8080'8080'8080'8080) == 0;
}

bool steers_a_terminal(int32_t code) {
  const bool sets_direction = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || sets_direction;
}

}  // namespace

size_t valid_utf8_prefix(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    if (starts_with_ascii_word(bytes.substr(at))) {
      at += sizeof(uint64_t);
      continue;
    }
    int32_t code = 0;
    const size_t length =
        static_cast<uint8_t>(bytes[at]) < 0x80 ? 1 : first_character(bytes.substr(at), code);
    if (length == 0) break;
    at += length;
  }
  return at;
}

void check_utf8(std::string_view bytes) {
  const size_t at = valid_utf8_prefix(bytes);
  if (at == bytes.size()) return;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    fail("the text is UTF-16, not UTF-8. Save it as UTF-8.");
  }
  fail("the text is not UTF-8: byte {} is 0x{:02X}. Save it as UTF-8.", with_commas(at + 1),
       static_cast<uint8_t>(bytes[at]));
}

std::string encode_character(int32_t code) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(code, bytes)};
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string show_stray_bytes(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = valid_utf8_prefix(bytes);
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) return text;
    text += fmt::format("<0x{:02X}>", static_cast<uint8_t>(bytes[valid]));
    bytes.remove_prefix(valid + 1);
  }
}

std::string printable(std::string_view bytes) { return printable_except("", bytes); }

std::string printable_except(std::string_view kept, std::string_view bytes) {
  const std::string valid = show_stray_bytes(bytes);
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    int32_t code = 0;
    const size_t length = first_character(rest, code);
    if (kept.find(rest[0]) != std::string_view::npos) {
      text += rest[0];
    } else if (code == '\n') {
      text += "\\n";
    } else if (code == '\r') {
      text += "\\r";
    } else if (code == '\t') {
      text += "\\t";
    } else if (steers_a_terminal(code)) {
      text += fmt::format("\\u{:04x}", code);
    } else {
      text += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return text;
}

}  // namespace attn_run
