// A tokenizer as one flat block: a header, then the arrays that it points to. It is little-endian.
//
// Users keep these blocks in m.bin, and their hash is in result files. So the layout is fixed, and the format
// grows only in ways that leave today's tokenizers with today's bytes: by a new type or key in the rules, or
// by a spare section. A build that meets one that it does not know refuses the block.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "attn_run/base/hash.h"
#include "attn_run/base/tensor.h"
#include "attn_run/base/token.h"
#include "pieces.h"

namespace attn_run::text {

inline constexpr TokenId no_token = UINT32_MAX;

struct TokenFlags {
  uint8_t in_model = 0;  // a word can become it
  uint8_t added = 0;     // it is cut out of the text first, by the flags below
  uint8_t special = 0;
  uint8_t normalized = 0;
  uint8_t single_word = 0;
  uint8_t lstrip = 0;
  uint8_t rstrip = 0;
  uint8_t padding = 0;
};

struct ModelOptions {
  TokenId unknown = no_token;
  uint8_t fuse_unknown = 0;
  uint8_t byte_fallback = 0;
  uint8_t ignore_merges = 0;
  uint8_t padding = 0;
};

// Offsets in the block's strings: the spelling, and right after it the decoded bytes.
struct TokenRecord {
  uint32_t spelling;
  uint32_t bytes;
  uint32_t end;
  TokenFlags flags;
};

// A slot of a hash table keyed by two numbers.
// A merge: the tokens `left` and `right` become `token`, and `value` is the rank.
// An edge of the added tokens' trie: node `left` and byte `right` lead to node `value`, where `token` ends.
struct PairSlot {
  uint32_t left = no_token;
  uint32_t right = 0;
  uint32_t value = 0;
  TokenId token = no_token;
};

struct Section {
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// What BPE has no use for.
struct PieceSections {
  Section nodes, labels;  // of the PieceTrie
  Section scores;         // Unigram's: a double for each id, and then that of an unknown character
  Section character_map;
};

struct TablesHeader {
  static constexpr uint64_t expected_magic = 0x31'4B'4F'54;  // "TOK1"

  uint64_t magic = expected_magic;
  ModelOptions options;
  Section rules, prefix, suffix, tokens, strings, index, merges, trie;
  std::array<Section, 2> spare{};  // all zero. Take the last to point at more, when they run out.
  Section pieces = {};             // one PieceSections, or zero
};
static_assert(sizeof(TablesHeader) == 192);

// The trie's roots: for tokens that are matched before normalizing, and after.
inline constexpr uint32_t raw_root = 0;
inline constexpr uint32_t normalized_root = 1;

// The search for added tokens reads this far from each byte of a text.
inline constexpr size_t max_added_token_bytes = 1024;

// Open addressing in tables that are at most 4/7 full, so only a damaged one runs out of probes.
// Returns the first slot that `settles` the search, or null.
template <class Slot, class Settles>
Slot* probe(std::span<Slot> slots, uint64_t hash, Settles settles) {
  constexpr size_t max_probes = 256;
  size_t at = (hash >> 32) * slots.size() >> 32;
  for (size_t left = std::min(max_probes, slots.size()); left > 0; --left) {
    if (settles(slots[at])) return &slots[at];
    if (++at == slots.size()) at = 0;
  }
  return nullptr;
}

// The slot that holds the pair, or the empty one where it belongs.
template <class Slot>
Slot* probe_pair(std::span<Slot> slots, uint32_t left, uint32_t right) {
  uint64_t hash = (uint64_t{left} << 32 | right) * 0x9E3779B97F4A7C15;
  hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15;
  return probe(slots, hash, [&](const PairSlot& slot) {
    return slot.left == no_token || (slot.left == left && slot.right == right);
  });
}

// Reads a block in place. Opening checks the header; each lookup checks what it reads, and gives only ids
// below size().
class Tables {
 public:
  explicit Tables(Bytes block);

  Bytes block() const { return block_; }
  const ModelOptions& options() const { return options_; }
  std::string_view rules() const { return rules_; }
  std::span<const TokenId> prefix() const { return prefix_; }
  std::span<const TokenId> suffix() const { return suffix_; }
  size_t size() const { return tokens_.size(); }
  const PieceTrie& pieces() const { return pieces_; }
  std::span<const double> scores() const { return scores_; }
  std::string_view character_map() const { return character_map_; }

  // Each is empty for an unknown id.
  std::string_view spelling(TokenId id) const;
  std::string_view bytes(TokenId id) const;
  TokenFlags flags(TokenId id) const { return id < size() ? tokens_[id].flags : TokenFlags{}; }

  // Or no_token.
  TokenId find(std::string_view spelled) const;

  // Or null.
  const PairSlot* merge(TokenId left, TokenId right) const {
    const PairSlot* slot = probe_pair(merges_, left, right);
    return slot && slot->token < size() ? slot : nullptr;
  }

  // Or null. Its token may be unknown.
  const PairSlot* edge(uint32_t node, char byte) const {
    const PairSlot* slot = probe_pair(trie_, node, static_cast<uint8_t>(byte));
    return slot && slot->left != no_token ? slot : nullptr;
  }

 private:
  std::string_view string(uint32_t begin, uint32_t end) const;

  Bytes block_;
  ModelOptions options_;
  std::string_view rules_;  // JSON, for parse_rules
  std::span<const TokenId> prefix_;
  std::span<const TokenId> suffix_;
  std::span<const TokenRecord> tokens_;
  std::string_view strings_;
  std::span<const TokenId> index_;  // a hash table keyed by spelling
  std::span<const PairSlot> merges_;
  std::span<const PairSlot> trie_;
  PieceTrie pieces_;
  std::span<const double> scores_;
  std::string_view character_map_;
};

[[noreturn]] void fail_damaged();

}  // namespace attn_run::text
