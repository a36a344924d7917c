#pragma once

#include <numeric>
#include <vector>

#include "attn_run/kernels/cache.h"

namespace attn_run {

// For code that runs a Decoder without a scheduler: each sequence owns the pages for `length` positions.
class PageTables {
 public:
  PageTables(size_t sequences, size_t length)
      : sequences_(sequences), pages_each_(divide_up(length, page_size)), pages_(sequences * pages_each_) {
    std::iota(pages_.begin(), pages_.end(), 0);
  }

  size_t sequences() const { return sequences_; }
  size_t total_pages() const { return pages_.size(); }

  // A Row's `pages`.
  const PageId* of(size_t sequence) const { return &pages_[sequence * pages_each_]; }

 private:
  size_t sequences_;
  size_t pages_each_;
  std::vector<PageId> pages_;
};

}  // namespace attn_run
