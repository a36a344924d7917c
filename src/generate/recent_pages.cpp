#include "attn_run/generate/recent_pages.h"

#include <utility>

namespace attn_run {

void RecentPages::trim(std::vector<PagePool::Match>& lasting, std::span<const TokenId> tokens) const {
  if (limits_.reach == 0) return;
  for (size_t index = lasting.size(); index > first_needed(matched_tokens(lasting));) {
    if (!twin_of(lasting, --index, tokens)) lasting.resize(index);
  }
}

std::optional<PageId> RecentPages::adopt(Table& table, std::span<const PagePool::Match> lasting,
                                         std::span<const TokenId> tokens) {
  if (limits_.reach == 0) return std::nullopt;
  table.first = first_needed(matched_tokens(lasting));
  table.pages.resize(table.first);
  for (size_t index = table.first; index < lasting.size(); ++index) {
    const std::optional<PageId> page = twin_of(lasting, index, tokens);
    if (!page || lasting[index].tokens < page_size) return page;
    pool_.hold(table.pages.emplace_back(*page));
  }
  return std::nullopt;
}

void RecentPages::share(const Table& from, Table& to) {
  to = from;
  for (size_t index = to.first; index < to.pages.size(); ++index) pool_.hold(to.pages[index]);
}

size_t RecentPages::missing(const Table& table, Range positions) const {
  if (limits_.reach == 0) return 0;
  const size_t end = divide_up(positions.end, page_size);
  return end - std::min(end, table.pages.size()) + (must_copy(table, positions.begin) ? 1 : 0);
}

void RecentPages::grow(Table& table, Range positions, std::vector<PageCopy>& copies) {
  if (limits_.reach == 0) return;
  if (must_copy(table, positions.begin)) {
    PageId& open = table.pages[positions.begin / page_size];
    copies.push_back({open, pool_.take(), positions.begin % page_size, PagePart::recent});
    pool_.release(std::exchange(open, copies.back().to));
  }
  while (table.pages.size() * page_size < positions.end) table.pages.push_back(pool_.take());
}

void RecentPages::publish(const Table& table, size_t index, PagePool::Prefix before,
                          std::span<const TokenId> tokens) {
  const bool is_held = table.first <= index && index < table.pages.size();
  if (is_held && (tokens.size() == page_size || !limits_.has_state))
    pool_.publish(table.pages[index], before, tokens);
}

void RecentPages::release_before(Table& table, size_t position) {
  while (table.first < std::min(first_needed(position), table.pages.size()))
    pool_.release(table.pages[table.first++]);
}

void RecentPages::release(Table& table) {
  for (; table.pages.size() > table.first; table.pages.pop_back()) pool_.release(table.pages.back());
  table = {};
}

bool RecentPages::must_copy(const Table& table, size_t position) const {
  return position / page_size < table.pages.size() && pool_.is_shared(table.pages[position / page_size]);
}

// The recent page with the same tokens as a lasting one.
std::optional<PageId> RecentPages::twin_of(std::span<const PagePool::Match> lasting, size_t index,
                                           std::span<const TokenId> tokens) const {
  const size_t count = lasting[index].tokens;
  if (limits_.has_state && count < page_size) return std::nullopt;
  const PagePool::Match match = pool_.find(lasting[index].before, tokens.subspan(index * page_size, count));
  return match.tokens == count ? std::optional(match.page) : std::nullopt;
}

}  // namespace attn_run
