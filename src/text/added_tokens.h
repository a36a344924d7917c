#pragma once

#include <array>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "attn_run/base/matrix.h"
#include "tables.h"

namespace attn_run::text {

// Finds the added tokens under one root of the trie: leftmost, then longest.
class AddedTokens {
 public:
  AddedTokens(const Tables& tables, uint32_t root);

  bool empty() const { return empty_; }

  // Goes through `text` in order, appending each token to `ids` and visiting each stretch between them.
  // No special token is found that overlaps one of the ordered ranges in `literal`.
  void cut(std::string_view text, std::span<const Range> literal, std::vector<TokenId>& ids,
           const std::function<void(Range)>& visit) const;

 private:
  struct Match {
    TokenId id = no_token;
    size_t end = 0;
  };

  Match longest_at(std::string_view text, size_t begin, size_t special_limit) const;

  const Tables& tables_;
  std::array<const PairSlot*, 256> first_edges_{};
  bool empty_ = true;
};

}  // namespace attn_run::text
