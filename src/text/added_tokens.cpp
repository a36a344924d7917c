#include "added_tokens.h"

#include "unicode.h"

namespace attn_run::text {
namespace {

bool touches_a_word(std::string_view text, Range match) {
  return (match.begin > 0 && is_word_character(last_character(text.substr(0, match.begin)).code)) ||
         (match.end < text.size() && is_word_character(first_character(text.substr(match.end)).code));
}

}  // namespace

AddedTokens::AddedTokens(const Tables& tables, uint32_t root) : tables_(tables) {
  for (size_t byte = 0; byte < first_edges_.size(); ++byte) {
    if (is_continuation(static_cast<char>(byte))) continue;
    first_edges_[byte] = tables.edge(root, static_cast<char>(byte));
    if (first_edges_[byte]) empty_ = false;
  }
}

// A special token must end by `special_limit`.
AddedTokens::Match AddedTokens::longest_at(std::string_view text, size_t begin, size_t special_limit) const {
  Match longest;
  const PairSlot* edge = first_edges_[static_cast<uint8_t>(text[begin])];
  for (size_t end = begin + 1; edge && end - begin <= max_added_token_bytes; ++end) {
    const TokenFlags flags = tables_.flags(edge->token);
    if (flags.added && (!flags.special || end <= special_limit) && is_boundary(text, end)) {
      longest = {edge->token, end};
    }
    edge = end < text.size() ? tables_.edge(edge->value, text[end]) : nullptr;
  }
  return longest;
}

void AddedTokens::cut(std::string_view text, std::span<const Range> literal, std::vector<TokenId>& ids,
                      const std::function<void(Range)>& visit) const {
  size_t done = 0;
  size_t space_end = 0;  // of the last run of whitespace that was measured
  for (size_t at = 0; at < text.size() && !empty_; ++at) {
    if (!first_edges_[static_cast<uint8_t>(text[at])]) continue;
    while (!literal.empty() && (literal[0].end <= at || literal[0].size() == 0)) literal = literal.subspan(1);
    const auto [id, end] = longest_at(text, at, literal.empty() ? text.size() : literal[0].begin);
    if (id == no_token) continue;

    const TokenFlags flags = tables_.flags(id);
    if (!flags.single_word || !touches_a_word(text, {at, end})) {
      std::string_view before = text.substr(done, std::max(at, done) - done);
      if (flags.lstrip) before = without_trailing_space(before);
      if (!before.empty()) visit({done, done + before.size()});
      ids.push_back(id);
      if (flags.rstrip && space_end < end)
        space_end = text.size() - without_leading_space(text.substr(end)).size();
      done = flags.rstrip ? space_end : end;
    }
    at = end - 1;
  }
  if (done < text.size()) visit({done, text.size()});
}

}  // namespace attn_run::text
