#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/matrix.h"
#include "tables.h"
#include "unicode.h"

namespace attn_run::text {

// The tokens that words start from, for the characters and bytes that are looked up most. Or no_token.
struct Alphabet {
  explicit Alphabet(const Tables& tables);

  std::array<TokenId, byte_alphabet_end> characters;
  std::array<TokenId, 256> bytes;  // <0x00> to <0xFF>, if the model falls back on them

  bool has_bytes(std::string_view text) const {
    return std::ranges::none_of(text,
                                [&](char byte) { return bytes[static_cast<uint8_t>(byte)] == no_token; });
  }
};

// What the words of one text share.
struct WordContext {
  const Tables& tables;
  const Alphabet& alphabet;
  std::vector<TokenId>& ids;  // an encoder appends to these, and reads back what it appended
  std::string& skipped;       // gets the first character that is dropped for want of a token
  bool avoids_special;        // a word that spells a special token was meant to stay text
};

// Byte-pair encoding of the words of one text, in linear time.
class BpeEncoder {
 public:
  explicit BpeEncoder(const WordContext& context)
      : tables_(context.tables), alphabet_(context.alphabet), ids_(context.ids), skipped_(context.skipped) {}

  void encode(std::string_view word);

 private:
  // A token in a linked list, at the index of its first symbol.
  struct Node {
    TokenId token;
    uint32_t previous;
    uint32_t next;
    const PairSlot* merge;  // with the next, or null
  };

  void split_into_symbols(std::string_view word);
  void merge_in_windows();
  void merge(Range window);
  void queue_merge(uint32_t at);

  const Tables& tables_;
  const Alphabet& alphabet_;
  std::vector<TokenId>& ids_;
  std::string& skipped_;
  std::vector<TokenId> symbols_;
  std::vector<uint32_t> starts_;  // the first symbol of each of the word's tokens so far
  std::vector<Node> nodes_;
  std::vector<uint64_t> queue_;  // a heap of rank << 32 | node
};

}  // namespace attn_run::text
