#include "drafter.h"

#include <algorithm>
#include <utility>

namespace attn_run {

std::vector<TokenId> Drafter::guess(std::span<const TokenId> text, size_t most) {
  constexpr size_t most_candidates = 16;
  constexpr size_t longest_match = 32;
  while (earlier_.size() <= text.size()) {
    const auto position = static_cast<uint32_t>(earlier_.size());
    earlier_.push_back(
        std::exchange(latest_[uint64_t{text[position - 2]} << 32 | text[position - 1]], position));
  }

  size_t source = 0;
  size_t matched = 0;
  size_t candidate = earlier_[text.size()];
  for (size_t tried = 0; candidate != 0 && tried < most_candidates;
       ++tried, candidate = earlier_[candidate]) {
    size_t length = 2;
    while (length < std::min(candidate, longest_match) &&
           text[candidate - length - 1] == text[text.size() - length - 1])
      ++length;
    if (length > matched) source = candidate;
    matched = std::max(matched, length);
  }

  // A wrong guess costs a little, and a match of two or three tokens is often chance.
  std::vector<TokenId> draft;
  for (size_t i = 0; i < std::min(most, matched < 4 ? matched - matched / 2 : 2 * matched - 3); ++i) {
    draft.push_back(source + i < text.size() ? text[source + i] : draft[source + i - text.size()]);
  }
  return draft;
}

}  // namespace attn_run
