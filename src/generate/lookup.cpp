#include "lookup.h"

#include <algorithm>
#include <utility>

namespace attn_run {

std::vector<TokenId> Lookup::guess(std::span<const TokenId> text, size_t most) {
  constexpr size_t convincing_match = 6;
  constexpr size_t longest_detour = 24;
  constexpr size_t draft_after_edit = 5;
  Match match = longest_match(text);
  // A wrong guess costs a little, and a match of two or three tokens is often chance.
  size_t count = match.length < 4 ? match.length - match.length / 2 : 2 * match.length - 3;
  if (match.length >= convincing_match) {
    copy_ = {match.source, text.size()};
  } else if (copy_ && text.size() <= copy_->position + longest_detour) {
    // A text that was a copy just now has likely been edited, and will go on as one.
    if (match.length == 0) match = rejoin(text);
    if (match.length > 0) count = draft_after_edit;
  }

  std::vector<TokenId> draft;
  for (size_t at = match.source; draft.size() < std::min(most, count); ++at) {
    draft.push_back(at < text.size() ? text[at] : draft[at - text.size()]);
  }
  return draft;
}

Lookup::Match Lookup::longest_match(std::span<const TokenId> text) {
  constexpr size_t most_candidates = 16;
  constexpr size_t longest = 32;
  while (earlier_.size() <= text.size()) {
    const auto position = static_cast<uint32_t>(earlier_.size());
    earlier_.push_back(
        std::exchange(latest_[uint64_t{text[position - 2]} << 32 | text[position - 1]], position));
  }

  Match best;
  size_t candidate = earlier_[text.size()];
  for (size_t tried = 0; candidate != 0 && tried < most_candidates;
       ++tried, candidate = earlier_[candidate]) {
    size_t length = 2;
    while (length < std::min(candidate, longest) &&
           text[candidate - length - 1] == text[text.size() - length - 1])
      ++length;
    if (length > best.length) best = {candidate, length};
  }
  return best;
}

// The last token alone, as near as can be to where the copy would have got to.
Lookup::Match Lookup::rejoin(std::span<const TokenId> text) const {
  constexpr size_t reach = 8;
  const size_t expected = copy_->source + text.size() - copy_->position;
  for (size_t distance = 0; distance <= reach; ++distance) {
    for (const size_t source : {expected + distance, expected - std::min(distance, expected - 1)}) {
      if (source < text.size() && text[source - 1] == text.back()) return {source, 1};
    }
  }
  return {};
}

}  // namespace attn_run
