// Python's view of a string, which counts characters, over UTF-8 bytes.
#pragma once

#include <utf8proc.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace attn_run::jinja {

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

inline size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, starts_character));
}

inline std::string_view first_character(std::string_view text) {
  size_t length = 1;
  while (length < text.size() && !starts_character(text[length])) ++length;
  return text.substr(0, length);
}

// `text` is not empty.
inline std::string_view last_character(std::string_view text) {
  size_t begin = text.size() - 1;
  while (begin > 0 && !starts_character(text[begin])) --begin;
  return text.substr(begin);
}

// The bytes taken by the first `count` characters.
inline size_t bytes_of_characters(std::string_view text, size_t count) {
  size_t at = 0;
  for (; count > 0 && at < text.size(); --count) at += first_character(text.substr(at)).size();
  return at;
}

inline int32_t code_point(std::string_view character) {
  int32_t code = 0;
  const auto* bytes = reinterpret_cast<const uint8_t*>(character.data());
  return utf8proc_iterate(bytes, std::ssize(character), &code) > 0 ? code : 0xFFFD;
}

inline bool is_space(std::string_view character) {
  const int32_t code = code_point(character);
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  const auto category = utf8proc_category(code);
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

inline std::string_view strip_left(std::string_view text, auto&& is_unwanted) {
  while (!text.empty() && is_unwanted(first_character(text)))
    text.remove_prefix(first_character(text).size());
  return text;
}

inline std::string_view strip_right(std::string_view text, auto&& is_unwanted) {
  while (!text.empty() && is_unwanted(last_character(text))) text.remove_suffix(last_character(text).size());
  return text;
}

}  // namespace attn_run::jinja
