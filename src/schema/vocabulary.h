// Which of a model's tokens a parser can take next.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "attn_run/text/tokenizer.h"
#include "parser.h"

namespace attn_run::schema {

// What may follow in one state. Plain text inside a string is most of the vocabulary and the same in every
// string, so it is left out, and the lists stay short.
struct NextTokens {
  std::vector<TokenId> allowed;
  std::vector<TokenId> if_key_is_new;  // they end an extra key, which may be a repeat
  std::vector<TokenId> forced;
};

class Vocabulary {
 public:
  Vocabulary(Tokenizer tokenizer, size_t logit_count);

  // Empty for a token that JSON never holds.
  std::string_view bytes(TokenId id) const;

  // An Error unless there are tokens for JSON's syntax and for each of the grammar's literals.
  void check_can_write(const Grammar& grammar) const;

  // Parsers with the same signature have the same next_tokens().
  uint64_t signature(const Parser& parser, uint64_t seed) const;
  NextTokens next_tokens(Parser parser) const;

  // Rules out every token but plain text of at most `room` characters.
  void keep_plain_text(std::span<float> logits, uint32_t room) const;

 private:
  struct Entry {
    std::string_view bytes;
    TokenId id;
  };

  // Sorted by their bytes, they are a trie: those that share a prefix are one range.
  using Entries = std::span<const Entry>;

  static void walk(Entries entries, size_t depth, const Parser& parser, NextTokens& next);
  Entries starting_with(std::string_view prefix) const;
  std::vector<TokenId> split(std::string_view text) const;
  std::vector<TokenId> forced_tokens(Parser parser) const;

  Tokenizer tokenizer_;
  size_t logit_count_;
  std::vector<Entry> all_;
  std::vector<Entry> quoting_;               // those with a quote or a backslash
  std::vector<std::vector<TokenId>> plain_;  // by their count of characters
  std::vector<TokenId> not_plain_;
  uint32_t longest_ = 0;  // in bytes
  uint32_t longest_quoting_ = 0;
  uint32_t most_commas_ = 0;
};

}  // namespace attn_run::schema
