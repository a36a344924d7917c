#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "attn_run/attention/attention.h"
#include "attn_run/generate/page_pool.h"

namespace attn_run {

// To be made before a step.
struct PageCopy {
  PageId from;
  PageId to;
  size_t positions;  // the page's first so many
  PagePart part = PagePart::lasting;
};

// The pages of the layers that soon forget: those with a sliding window, or a state. A sequence takes them
// just before it writes on them and gives them back once they are out of reach, so a long one holds only a
// few.
//
// They are published under the same prefixes as the lasting pages. A sequence can start from the cache only
// at a position whose recent pages are still there too.
class RecentPages {
 public:
  struct Limits {
    size_t pages = 0;
    size_t reach = 0;        // how many positions before its own a row needs. 0 if there are no such layers
    bool has_state = false;  // then only a full page is of use to others

    // That one sequence holds in a step of `rows`.
    size_t most_held(size_t rows) const {
      return divide_up(reach, page_size) + divide_up(rows, page_size) + 1;
    }
  };

  // A sequence's. Those before `first` have been given back.
  struct Table {
    std::vector<PageId> pages;
    size_t first = 0;
  };

  // A state is large, so few idle ones are kept.
  explicit RecentPages(const Limits& limits)
      : limits_(limits), pool_(limits.pages, limits.has_state ? 4 : 32) {}

  size_t available() const { return pool_.available(); }

  // Cuts `lasting`, the cached start of `tokens`, back to where a sequence can start.
  void trim(std::vector<PagePool::Match>& lasting, std::span<const TokenId> tokens) const;
  // Holds the full pages for such a start. Returns the page to copy, if it ends within one.
  std::optional<PageId> adopt(Table& table, std::span<const PagePool::Match> lasting,
                              std::span<const TokenId> tokens);
  void share(const Table& from, Table& to);

  // How many more it needs, to write `positions` on pages of its own; and taking them.
  size_t missing(const Table& table, Range positions) const;
  void grow(Table& table, Range positions, std::vector<PageCopy>& copies);

  void publish(const Table& table, size_t index, PagePool::Prefix before, std::span<const TokenId> tokens);
  // Gives back those that no row from `position` on needs.
  void release_before(Table& table, size_t position);
  void release(Table& table);

 private:
  size_t first_needed(size_t position) const {
    return (position - std::min(position, limits_.reach)) / page_size;
  }
  bool must_copy(const Table& table, size_t position) const;
  std::optional<PageId> twin_of(std::span<const PagePool::Match> lasting, size_t index,
                                std::span<const TokenId> tokens) const;

  Limits limits_;
  PagePool pool_;
};

}  // namespace attn_run
