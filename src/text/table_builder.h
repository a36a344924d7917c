#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tables.h"

namespace attn_run::text {

// Collects a tokenizer from any source, and lays it out as the block that Tables reads.
class TableBuilder {
 public:
  // `capacity` is the most tokens that will be set.
  explicit TableBuilder(size_t capacity) : capacity_(capacity), index_(2 * capacity + 1, no_token) {}

  ModelOptions options;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  std::vector<double> scores;  // Unigram's, for the ids from 0 on
  std::string character_map;   // of a Precompiled normalizer

  // `spelling` lives until finish(). If it is empty, the id is only reserved.
  void set_token(uint64_t id, std::string_view spelling, TokenFlags flags);

  // One more than the highest id so far.
  size_t size() const { return tokens_.size(); }
  bool is_taken(uint64_t id) const { return id < size() && !tokens_[id].spelling.empty(); }

  // Or no_token.
  TokenId find(std::string_view spelling);

  // Merges apply in the order of their ranks.
  void add_merge(TokenId left, TokenId right, TokenId merged, uint32_t rank);
  // These rank after all so far. The second is for "left right".
  void add_merge(std::string_view left, std::string_view right);
  void add_merge(std::string_view pair);

  // `rules` is for parse_rules.
  std::vector<std::byte> finish(std::string_view rules);

 private:
  struct Token {
    std::string_view spelling;
    TokenFlags flags;
  };

  TokenId& index_slot(std::string_view spelling);
  Section append_pieces(std::vector<std::byte>& block, bool needs_trie);

  size_t capacity_;
  std::vector<Token> tokens_;
  std::vector<TokenId> index_;
  std::vector<PairSlot> merges_;
};

}  // namespace attn_run::text
