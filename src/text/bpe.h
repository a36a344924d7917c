#pragma once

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
};

// Byte-pair encoding of the words of one text, in linear time.
class WordEncoder {
 public:
  // It appends to `ids`, and reads back what it appended.
  WordEncoder(const Tables& tables, const Alphabet& alphabet, size_t text_size, std::vector<TokenId>& ids);

  void encode(std::string_view word);

  // A character that was dropped for want of a token; empty if none was.
  const std::string& skipped() const { return skipped_; }

 private:
  struct SeenWord {
    std::array<char, 22> text;
    uint8_t size;
    uint8_t id_count;
    size_t first_id;
  };

  // A token in a linked list, at the index of its first symbol.
  struct Node {
    TokenId token;
    uint32_t previous;
    uint32_t next;
    const PairSlot* merge;  // with the next, or null
  };

  void encode_unseen(std::string_view word);
  void split_into_symbols(std::string_view word);
  bool add_byte_symbols(std::string_view character);
  void merge_in_windows();
  void merge(Range window);
  void queue_merge(uint32_t at);

  const Tables& tables_;
  const Alphabet& alphabet_;
  std::vector<TokenId>& ids_;
  std::string skipped_;
  std::vector<SeenWord> seen_;  // by hash; a newer word takes the place
  std::vector<TokenId> symbols_;
  std::vector<uint32_t> starts_;  // the first symbol of each of the word's tokens so far
  std::vector<Node> nodes_;
  std::vector<uint64_t> queue_;  // a heap of rank << 32 | node
};

}  // namespace attn_run::text
