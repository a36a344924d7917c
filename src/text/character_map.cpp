// The table is the size of a trie in 4 bytes, the trie, and the replacements, each ended by a zero. The trie
// is a double array of 32-bit units: a node's child for a byte is at (the node's index ^ its offset ^ the
// byte), if that unit is labelled with the byte. Where a key ends, the child for zero holds the place of the
// key's replacement.
#include "character_map.h"

#include <cstring>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "unicode.h"

namespace attn_run::text {
namespace {

constexpr size_t max_replacement_bytes = 64;  // NFKC's longest has 33.
constexpr uint32_t value_bit = 1U << 31;
constexpr uint32_t ends_key_bit = 1U << 8;

uint32_t offset_of(uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) != 0 ? 8 : 0); }

[[noreturn]] void fail_map() { fail("the normalizer's precompiled_charsmap is damaged"); }

}  // namespace

CharacterMap::CharacterMap(std::string_view table) : units_(table) {
  const size_t trie_bytes = unit(0);
  table.remove_prefix(sizeof(uint32_t));
  if (trie_bytes > table.size()) fail_map();
  units_ = table.substr(0, trie_bytes);
  replacements_ = table.substr(trie_bytes);
  for (size_t code = 0; code < 0x80; ++code)
    is_plain_[code] = code != '\r' && !find(std::string(1, static_cast<char>(code)));
}

uint32_t CharacterMap::unit(size_t index) const {
  if (index >= units_.size() / sizeof(uint32_t)) fail_map();
  uint32_t value = 0;
  std::memcpy(&value, units_.data() + index * sizeof(value), sizeof(value));
  return value;
}

// The replacement of the shortest key that `text` starts with.
std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  size_t at = offset_of(unit(0));
  for (const char letter : text.substr(0, text.find('\0'))) {
    const auto byte = static_cast<uint8_t>(letter);
    const uint32_t child = unit(at ^= byte);
    if ((child & (value_bit | 0xFF)) != byte) break;
    at ^= offset_of(child);
    if ((child & ends_key_bit) == 0) continue;

    const size_t place = unit(at) & ~value_bit;
    if (place >= replacements_.size()) fail_map();
    const std::string_view rest = replacements_.substr(place, max_replacement_bytes + 1);
    const size_t size = rest.find('\0');
    if (size == std::string_view::npos || valid_utf8_prefix(rest.substr(0, size)) < size) fail_map();
    return rest.substr(0, size);
  }
  return std::nullopt;
}

// As `tokenizers` applies it, which is not quite as SentencePiece does: a short grapheme cluster is replaced
// whole if any key starts it, and any other a character at a time.
std::string CharacterMap::apply(std::string_view text) const {
  constexpr size_t max_whole_bytes = 5;
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    size_t plain = 0;
    while (plain < text.size() && is_plain_[static_cast<uint8_t>(text[plain])]) ++plain;
    if (plain > 0 && plain < text.size()) --plain;  // The last may take a mark.
    result += text.substr(0, plain);
    text.remove_prefix(plain);

    std::string_view cluster = text.substr(0, first_cluster_size(text));
    text.remove_prefix(cluster.size());
    if (const auto whole = cluster.size() <= max_whole_bytes ? find(cluster) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, first_character(cluster).size);
      result += find(character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace attn_run::text
