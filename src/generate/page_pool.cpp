#include "attn_run/generate/page_pool.h"

#include <algorithm>

namespace attn_run {

size_t common_prefix(std::span<const TokenId> a, std::span<const TokenId> b) {
  return static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

PageId PagePool::take() {
  // A new page is new memory, so idle pages are kept only up to the size of the work itself.
  const bool keep_idle = idle_.size() <= std::max(most_in_use_, least_idle_);
  if (blank_.empty() && keep_idle && pages_.size() < capacity_) {
    blank_.push_back(static_cast<PageId>(pages_.size()));
    pages_.emplace_back();
  } else if (blank_.empty()) {
    blank_.push_back(idle_.front());
    idle_.pop_front();
    forget(pages_[blank_.back()]);
  }
  const PageId page = blank_.back();
  blank_.pop_back();
  hold(page);
  return page;
}

void PagePool::hold(PageId page) {
  if (pages_[page].users++ > 0) return;
  if (pages_[page].entry) idle_.erase(pages_[page].idle_place);
  most_in_use_ = std::max(most_in_use_, ++in_use_);
}

void PagePool::release(PageId page) {
  if (--pages_[page].users > 0) return;
  --in_use_;
  if (pages_[page].entry) {
    pages_[page].idle_place = idle_.insert(idle_.end(), page);
  } else {
    blank_.push_back(page);
  }
}

PagePool::Prefix PagePool::publish(PageId page, Prefix before, std::span<const TokenId> tokens) {
  forget(pages_[page]);
  const auto [entry, is_new] = index_.try_emplace({before, {tokens.begin(), tokens.end()}},
                                                  Match{.page = page, .prefix = ++last_prefix_});
  if (is_new) pages_[page].entry = entry;
  return entry->second.prefix;
}

PagePool::Match PagePool::find(Prefix before, std::span<const TokenId> tokens) const {
  Match best;
  const auto consider = [&](const Index::value_type& entry) {
    const size_t agreed = entry.first.first == before ? common_prefix(entry.first.second, tokens) : 0;
    if (agreed > best.tokens) best = {entry.second.page, agreed, entry.second.prefix, before};
  };
  const auto place = index_.lower_bound({before, {tokens.begin(), tokens.end()}});
  if (place != index_.end()) consider(*place);
  if (place != index_.begin()) consider(*std::prev(place));
  return best;
}

void PagePool::forget(Page& page) {
  if (page.entry) index_.erase(*page.entry);
  page.entry.reset();
}

}  // namespace attn_run
