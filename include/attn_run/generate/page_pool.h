#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "attn_run/base/token.h"
#include "attn_run/kernels/cache.h"

namespace attn_run {

// Hands out cache pages, and remembers what they hold so that another sequence can start from them.
class PagePool {
 public:
  // Names a run of full pages by its tokens. 0 is the empty run.
  using Prefix = uint64_t;
  // The empty run of a sequence whose rows are long, and whose pages therefore serve no other kind.
  static constexpr Prefix long_start = ~Prefix{0};

  struct Match {
    PageId page = 0;
    size_t tokens = 0;  // how many of the page's first tokens agree
    Prefix prefix = 0;  // that ends with this page
    Prefix before = 0;  // that this page follows
  };

  // It keeps as many idle pages as it has had in use, or `least_idle` if that is more.
  explicit PagePool(size_t capacity, size_t least_idle = 32) : capacity_(capacity), least_idle_(least_idle) {}

  size_t capacity() const { return capacity_; }
  size_t available() const { return capacity_ - in_use_; }

  // A page with one user. One must be available.
  PageId take();
  void hold(PageId page);
  void release(PageId page);
  bool is_shared(PageId page) const { return pages_[page].users > 1; }

  // Records that `page` holds `tokens` after `before`. Returns the prefix that ends with them.
  Prefix publish(PageId page, Prefix before, std::span<const TokenId> tokens);

  // The page after `before` that agrees longest with `tokens`.
  Match find(Prefix before, std::span<const TokenId> tokens) const;

 private:
  // Sorted, so the longest match is next to where the tokens would go.
  using Index = std::map<std::pair<Prefix, std::vector<TokenId>>, Match>;

  struct Page {
    size_t users = 0;
    std::optional<Index::iterator> entry;
    std::list<PageId>::iterator idle_place;  // while it has an entry and no users
  };

  void forget(Page& page);

  size_t capacity_;
  size_t least_idle_;
  size_t in_use_ = 0;
  size_t most_in_use_ = 0;
  Prefix last_prefix_ = 0;
  std::vector<Page> pages_;  // all that have ever been used
  std::vector<PageId> blank_;
  std::list<PageId> idle_;  // still published; the least recently used first
  Index index_;
};

// Of full pages, and then perhaps part of one.
inline size_t matched_tokens(std::span<const PagePool::Match> matches) {
  return matches.empty() ? 0 : (matches.size() - 1) * page_size + matches.back().tokens;
}

// How many tokens the two have in common at their start.
size_t common_prefix(std::span<const TokenId> a, std::span<const TokenId> b);

}  // namespace attn_run
