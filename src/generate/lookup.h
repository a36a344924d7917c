#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "attn_run/base/token.h"

namespace attn_run {

// Prompt lookup: guesses how a text goes on from where its last tokens appeared before.
class Lookup {
 public:
  // Up to `most` tokens: more for a longer match, and none without one. `text` only grows between calls.
  std::vector<TokenId> guess(std::span<const TokenId> text, size_t most);

 private:
  // The `length` tokens before `source` are the text's last.
  struct Match {
    size_t source = 0;
    size_t length = 0;
  };
  // At `position`, the text was a copy of what came before `source`.
  struct Copy {
    size_t source;
    size_t position;
  };

  Match longest_match(std::span<const TokenId> text);
  Match rejoin(std::span<const TokenId> text) const;

  std::optional<Copy> copy_;  // the latest
  // Positions that follow a pair of tokens: the latest for each pair, and for each the one before, or 0.
  std::unordered_map<uint64_t, uint32_t> latest_;
  std::vector<uint32_t> earlier_{0, 0};
};

}  // namespace attn_run
