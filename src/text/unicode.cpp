#include "unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "attn_run/base/utf8.h"

namespace attn_run::text {
namespace {

struct Codes {
  char32_t first;
  char32_t last;
};

// `tokenizers` matches patterns by Unicode 16. These are what it has beyond Unicode 14.
constexpr Codes new_letters[] = {
    {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3}, {0x10D4A, 0x10D65},
    {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x1123F, 0x11240}, {0x11380, 0x11389}, {0x1138B, 0x1138B},
    {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7}, {0x113D1, 0x113D1}, {0x113D3, 0x113D3},
    {0x11BC0, 0x11BE0}, {0x11F02, 0x11F02}, {0x11F04, 0x11F10}, {0x11F12, 0x11F33}, {0x1342F, 0x1342F},
    {0x13441, 0x13446}, {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF, 0x18CFF},
    {0x1B132, 0x1B132}, {0x1B155, 0x1B155}, {0x1DF25, 0x1DF2A}, {0x1E030, 0x1E06D}, {0x1E4D0, 0x1E4EB},
    {0x1E5D0, 0x1E5ED}, {0x1E5F0, 0x1E5F0}, {0x2B739, 0x2B739}, {0x2EBF0, 0x2EE5D}, {0x31350, 0x323AF}};
constexpr Codes new_marks[] = {
    {0x897, 0x897},     {0xCF3, 0xCF3},     {0xECE, 0xECE},     {0x10D69, 0x10D6D}, {0x10EFC, 0x10EFF},
    {0x11241, 0x11241}, {0x113B8, 0x113C0}, {0x113C2, 0x113C2}, {0x113C5, 0x113C5}, {0x113C7, 0x113CA},
    {0x113CC, 0x113D0}, {0x113D2, 0x113D2}, {0x113E1, 0x113E2}, {0x11F00, 0x11F01}, {0x11F03, 0x11F03},
    {0x11F34, 0x11F3A}, {0x11F3E, 0x11F42}, {0x11F5A, 0x11F5A}, {0x13440, 0x13440}, {0x13447, 0x13455},
    {0x1611E, 0x1612F}, {0x1E08F, 0x1E08F}, {0x1E4EC, 0x1E4EF}, {0x1E5EE, 0x1E5EF}};
constexpr Codes new_numbers[] = {
    {0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x11F50, 0x11F59}, {0x16130, 0x16139},
    {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9}, {0x1D2C0, 0x1D2D3}, {0x1E4F0, 0x1E4F9}, {0x1E5F1, 0x1E5FA}};

// It normalizes by Unicode 9, so these later characters neither move nor combine. Nor does U+11A7, which
// utf8proc would drop after a Hangul syllable.
constexpr Codes never_normalized[] = {
    {0x7FD, 0x7FD},     {0x897, 0x89F},     {0x8CA, 0x8D3},     {0x9FE, 0x9FE},     {0xC3C, 0xC3C},
    {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},   {0x1715, 0x1715},   {0x1ABF, 0x1ACE},
    {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},   {0xA7F2, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},
    {0x105C0, 0x105F3}, {0x10781, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}, {0x10D24, 0x10D27},
    {0x10D69, 0x10D6D}, {0x10EAB, 0x10EAC}, {0x10EFD, 0x10EFF}, {0x10F46, 0x10F50}, {0x10F82, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11380, 0x113E2}, {0x1145E, 0x1145E}, {0x11839, 0x1183A},
    {0x11930, 0x11930}, {0x11938, 0x11938}, {0x1193D, 0x1193E}, {0x11943, 0x11943}, {0x119E0, 0x119E0},
    {0x11A34, 0x11A34}, {0x11A47, 0x11A47}, {0x11A99, 0x11A99}, {0x11D42, 0x11D42}, {0x11D44, 0x11D45},
    {0x11D97, 0x11D97}, {0x11F41, 0x11F42}, {0x1611E, 0x1612F}, {0x16D63, 0x16D6A}, {0x16FF0, 0x16FF1},
    {0x1CCD6, 0x1CCF9}, {0x1E030, 0x1E08F}, {0x1E130, 0x1E136}, {0x1E2AE, 0x1E2AE}, {0x1E2EC, 0x1E2EF},
    {0x1E4EC, 0x1E4EF}, {0x1E5EE, 0x1E5EF}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}};

// BERT's rules go by Unicode 8. These hold every later format character, nonspacing mark and punctuation
// mark, and none of its own.
constexpr Codes after_unicode_8[] = {
    {0x5C8, 0x5C9},     {0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},
    {0xA76, 0xA76},     {0xAFA, 0xAFF},     {0xB53, 0xB55},     {0xC04, 0xC3C},     {0xC77, 0xC77},
    {0xC84, 0xC84},     {0xD00, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},     {0xEBA, 0xEBA},
    {0xECE, 0xECE},     {0x180F, 0x1886},   {0x1ABF, 0x1AF0},   {0x1B4E, 0x1B4F},   {0x1B7D, 0x1B7F},
    {0x1DF6, 0x1DFB},   {0x2E43, 0x2E63},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},
    {0xA9BD, 0xA9BD},   {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF},
    {0x1123E, 0x11241}, {0x1133B, 0x1133B}, {0x113BB, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9},
    {0x1182F, 0x11FFF}, {0x12FF1, 0x1612F}, {0x16D6D, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1D128},
    {0x1D25B, 0x1D25C}, {0x1E000, 0x1E6F5}, {0x1E944, 0x1E95F}};

// The blocks that BERT takes for Chinese.
constexpr Codes ideographs[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
                                {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};

bool is_in(std::span<const Codes> sorted, char32_t code) {
  const auto found = std::ranges::lower_bound(sorted, code, {}, &Codes::last);
  return found != sorted.end() && found->first <= code;
}

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

// Right for format characters, nonspacing marks and punctuation.
utf8proc_category_t category_in_unicode_8(char32_t code) {
  if (code == 0x166D || code == 0x111C9) return UTF8PROC_CATEGORY_PO;
  if (code == 0x1734 || code == 0x1171E) return UTF8PROC_CATEGORY_MN;
  return is_in(after_unicode_8, code) ? UTF8PROC_CATEGORY_CN : category(code);
}

// Empty for a character that needs none.
std::string_view stand_in(Character character) {
  const bool is_long = character.size == 4;
  if (character.code == 0x180E) return "\u200B";  // PCRE2 alone takes it for a space.
  if (is_in(new_letters, character.code)) return is_long ? "\U00010000" : "\u0800";
  if (is_in(new_marks, character.code)) return is_long ? "\U000101FD" : "\u0816";
  if (is_in(new_numbers, character.code)) return is_long ? "\U000104A0" : "\u0966";
  return {};
}

void append_decomposed(std::vector<int32_t>& codes, char32_t code, NormalForm form) {
  const int options = UTF8PROC_DECOMPOSE | (form.compatibility ? UTF8PROC_COMPAT : 0);
  std::array<int32_t, 18> parts;  // U+FDFA has the most
  const auto count = utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(), parts.size(),
                                             static_cast<utf8proc_option_t>(options), nullptr);
  codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp<ptrdiff_t>(count, 0, parts.size()));
}

// Moves decomposed `codes` to the end of `text`. utf8proc's own ordering of marks takes quadratic time.
void flush(std::vector<int32_t>& codes, NormalForm form, std::string& text) {
  const auto order = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::find_if(run + 1, codes.end(), [&](int32_t code) { return order(code) == 0; });
    if (!std::ranges::is_sorted(run, end, {}, order)) std::ranges::stable_sort(run, end, {}, order);
    run = end;
  }
  if (form.compose) {
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  }
  for (const int32_t code : codes) text += encode_character(code);
  codes.clear();
}

// A visible Latin-1 character stands for itself. The other bytes take the codes from 256 on, in order.
constexpr auto code_of_byte = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = visible ? byte : spare++;
  }
  return codes;
}();

constexpr auto byte_of_code = [] {
  std::array<int, byte_alphabet_end> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[code_of_byte[byte]] = byte;
  return bytes;
}();

}  // namespace

Character first_wide_character(std::string_view text) {
  int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return size > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(size)} : Character{0xFFFD, 1};
}

Character last_character(std::string_view text) {
  size_t at = text.size() - 1;
  while (at > 0 && is_continuation(text[at])) --at;
  return first_character(text.substr(at));
}

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_space(first_character(text).code))
    text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_space(last_character(text).code)) text.remove_suffix(last_character(text).size);
  return text;
}

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || (category(code) >= UTF8PROC_CATEGORY_ZS && category(code) <= UTF8PROC_CATEGORY_ZP);
}

bool is_control(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const auto kind = category_in_unicode_8(code);
  return kind == UTF8PROC_CATEGORY_CC || kind == UTF8PROC_CATEGORY_CF || kind == UTF8PROC_CATEGORY_CO ||
         code == 0xFFFD;
}

bool is_punctuation(char32_t code) {
  if (code < 0x80)
    return code > ' ' && code <= '~' && !(code >= '0' && code <= '9') &&
           !((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
  const auto kind = category_in_unicode_8(code);
  return kind >= UTF8PROC_CATEGORY_PC && kind <= UTF8PROC_CATEGORY_PO;
}

bool is_ideograph(char32_t code) { return is_in(ideographs, code); }

std::string without_accents(std::string_view text) {
  std::string result = to_normal_form(text, {.compose = false});
  size_t kept = 0;
  for (size_t at = 0; at < result.size();) {
    const auto [code, size] = first_character(std::string_view(result).substr(at));
    const bool is_accent = size > 1 && category_in_unicode_8(code) == UTF8PROC_CATEGORY_MN;
    for (const size_t end = at + size; at < end; ++at) {
      if (!is_accent) result[kept++] = result[at];
    }
  }
  result.resize(kept);
  return result;
}

size_t first_cluster_size(std::string_view text) {
  int32_t state = 0;
  int32_t last = 0;
  size_t size = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    // A mark that utf8proc may not know yet joins a cluster as any other does.
    const auto code = static_cast<int32_t>(is_in(new_marks, next.code) ? U'\u0301' : next.code);
    if (size > 0 && utf8proc_grapheme_break_stateful(last, code, &state)) break;
    last = code;
    size += next.size;
  }
  return size;
}

bool is_word_character(char32_t code) {
  // Letters, marks, digits and letter numbers are the first categories.
  const auto kind = category(code);
  return (kind >= UTF8PROC_CATEGORY_LU && kind <= UTF8PROC_CATEGORY_NL) || kind == UTF8PROC_CATEGORY_PC ||
         code == 0x200C || code == 0x200D;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  while (!text.empty()) {
    // ASCII stays as it is, but the last of a run may take a mark.
    const size_t ascii = std::ranges::find_if_not(text, is_ascii) - text.begin();
    const Character next = first_character(text);
    const size_t kept = ascii > 1 ? ascii - 1 : is_in(never_normalized, next.code) ? next.size : 0;
    if (kept > 0) {
      flush(codes, form, result);
      result += text.substr(0, kept);
    } else {
      append_decomposed(codes, next.code, form);
    }
    text.remove_prefix(kept > 0 ? kept : next.size);
  }
  flush(codes, form, result);
  return result;
}

std::string to_lowercase(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.code < 0x80) {
      result += static_cast<char>(next.code >= 'A' && next.code <= 'Z' ? next.code | 0x20 : next.code);
    } else {
      result += encode_character(utf8proc_tolower(static_cast<int32_t>(next.code)));
    }
    if (next.code == U'\u0130') result += "\u0307";  // The dotted capital I keeps its dot.
    text.remove_prefix(next.size);
  }
  return result;
}

std::optional<std::string> with_stand_ins(std::string_view text) {
  std::optional<std::string> result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (static_cast<uint8_t>(text[at]) < 0xE0) continue;
    const std::string_view substitute = stand_in(first_character(text.substr(at)));
    if (substitute.empty()) continue;
    if (!result) result = text;
    substitute.copy(result->data() + at, substitute.size());
  }
  return result;
}

std::string to_byte_alphabet(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (const char byte : bytes) {
    const char32_t code = code_of_byte[static_cast<uint8_t>(byte)];
    if (code >= 0x80) text += static_cast<char>(0xC0 | code >> 6);
    text += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return text;
}

std::optional<std::string> from_byte_alphabet(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (next.code >= byte_alphabet_end || byte_of_code[next.code] < 0) return std::nullopt;
    bytes += static_cast<char>(byte_of_code[next.code]);
    text.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace attn_run::text
