// Small checks on the text of names, variables and headers.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "attn_run/base/strings.h"

namespace attn_run::hub {

inline std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

inline bool is_name_character(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '-' || letter == '_' || letter == '.';
}

// Fit to name a user, a repository or a blob.
inline bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text[0] != '.' && text[0] != '-' &&
         std::ranges::all_of(text, is_name_character);
}

// A relative path that stays inside whatever folder it is joined to.
inline bool is_inner_path(std::string_view text) {
  const std::string parts = "/" + std::string(text) + "/";
  const auto has = [&](std::string_view part) { return parts.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../") && !has("\\") &&
         std::ranges::none_of(text, [](unsigned char byte) { return byte < ' '; });
}

}  // namespace attn_run::hub
