// Unicode as the `tokenizers` library sees it, whichever versions PCRE2 and utf8proc know.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace attn_run::text {

struct Character {
  char32_t code;
  size_t size;  // in bytes
};

inline bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// Whether `at` is between two characters of `text`, or at its end.
inline bool is_boundary(std::string_view text, size_t at) {
  return at == text.size() || !is_continuation(text[at]);
}

// `text` is not empty. A stray byte counts as U+FFFD.
Character first_wide_character(std::string_view text);
inline Character first_character(std::string_view text) {
  const auto byte = static_cast<uint8_t>(text[0]);
  return byte < 0x80 ? Character{byte, 1} : first_wide_character(text);
}
Character last_character(std::string_view text);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);
bool is_space(char32_t code);
bool is_word_character(char32_t code);

// As BERT's rules see them. A tab or a line break is no control character, and all of ASCII's symbols are
// punctuation.
bool is_control(char32_t code);
bool is_punctuation(char32_t code);
bool is_ideograph(char32_t code);
std::string without_accents(std::string_view text);

// The bytes of the first grapheme cluster: a character with its marks, say.
size_t first_cluster_size(std::string_view text);

struct NormalForm {
  bool compose = true;
  bool compatibility = false;
};

std::string to_normal_form(std::string_view text, NormalForm form);
std::string to_lowercase(std::string_view text);

// `text` with each character that PCRE2 may misjudge swapped for an old one of the same class and size.
// Nothing, if there is no such character.
std::optional<std::string> with_stand_ins(std::string_view text);

// Byte-level vocabularies spell each byte as one visible character, all below this code.
inline constexpr char32_t byte_alphabet_end = 0x144;
std::string to_byte_alphabet(std::string_view bytes);
// Nothing, if `text` has a character outside the alphabet.
std::optional<std::string> from_byte_alphabet(std::string_view text);

}  // namespace attn_run::text
