#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace attn_run {

// The length of the longest prefix that is well-formed UTF-8.
size_t valid_utf8_prefix(std::string_view bytes);

// An Error that gives the first bad byte and the likely cause, unless all of `bytes` is UTF-8.
void check_utf8(std::string_view bytes);

std::string encode_character(int32_t code);

std::string_view without_bom(std::string_view text);

// Valid UTF-8, with each stray byte shown as <0xE2>.
std::string show_stray_bytes(std::string_view bytes);

// Safe for a terminal: stray bytes as above, and control and direction characters as escapes such as \n.
std::string printable(std::string_view bytes);

// The same, but the ASCII characters in `kept` stay. JSON keeps its meaning, since its strings allow such
// escapes.
std::string printable_except(std::string_view kept, std::string_view bytes);

}  // namespace attn_run
