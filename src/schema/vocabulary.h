// Which of a model's tokens a parser can take next.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "attn_run/text/tokenizer.h"
#include "cache.h"
#include "parser.h"

namespace attn_run::schema {

// A bit for each token.
using TokenSet = std::vector<uint64_t>;

// What may follow in one state.
//
// Inside a string, most of the vocabulary has no quote or backslash and so cannot leave it. Whether such a
// token is allowed depends on that string alone, so one set serves every place that has the same pattern and
// room. Only the other tokens go through the parser, and the lists stay short.
struct NextTokens {
  std::vector<TokenId> allowed;
  std::vector<TokenId> unless_repeat;  // they end a key or item that must be new, or start one
  std::vector<TokenId> forced;
};

// One for all schemas of a model, on all threads.
class Vocabulary {
 public:
  Vocabulary(Tokenizer tokenizer, size_t logit_count);

  // Empty for a token that is never written.
  std::string_view bytes(TokenId id) const;

  // An Error unless there are tokens for JSON's syntax and for each of the grammar's literals.
  void check_can_write(const Grammar& grammar) const;

  // `grammar_hash` tells the parser's grammar from others.
  std::shared_ptr<const NextTokens> next_tokens(const Parser& parser, uint64_t grammar_hash) const;

  // All that the parser takes.
  TokenSet allowed(const Parser& parser, const NextTokens& next) const;

 private:
  struct Entry {
    std::string_view bytes;
    TokenId id;
  };

  // Sorted by their bytes, they are a trie: those that share a prefix are one range.
  using Entries = std::span<const Entry>;

  // A token with no quote or backslash.
  struct Plain {
    uint32_t offset;  // in `plain_bytes_`, of those after the shared ones
    TokenId id;
    uint16_t shared;  // how many bytes it starts with that the one before does too
    uint16_t size;
  };

  template <class Visit>
  static bool walk(Entries entries, size_t depth, const Parser& parser, Visit visit);
  static void collect(Entries entries, const Parser& parser, NextTokens& next);
  Entries starting_with(std::string_view prefix) const;
  std::vector<TokenId> split(std::string_view text) const;
  std::vector<TokenId> forced_tokens(Parser parser) const;
  NextTokens find_next_tokens(Parser parser) const;
  TokenSet find_plain_tokens(const Shape& shape, const Cursor& cursor) const;
  void remove_repeats(const Parser& parser, TokenSet& tokens) const;

  Tokenizer tokenizer_;
  size_t logit_count_;
  std::vector<Entry> all_;
  std::vector<Entry> quoting_;  // those with a quote or a backslash
  std::vector<Plain> plain_;
  std::string plain_bytes_;
  std::vector<uint16_t>
      text_lengths_;      // for each token, its characters if a string can hold it as it is, or 0
  uint32_t longest_ = 0;  // in bytes
  uint32_t longest_quoting_ = 0;
  uint32_t most_commas_ = 0;
  mutable Cache<NextTokens> states_;
  mutable Cache<TokenSet> plain_sets_;
};

}  // namespace attn_run::schema
