// One pass over every row of an AttentionMap, in parallel and in memory that is linear in its length.
#pragma once

#include <functional>
#include <vector>

#include "attn_run/inspect/attention_map.h"

namespace attn_run {

// Over all layers.
size_t count_matrices(const AttentionMap& map);

// Some consecutive rows of one matrix.
struct AttentionBlock {
  size_t layer = 0;   // an index into AttentionMap::layers
  size_t matrix = 0;  // within the layer
  size_t index = 0;   // the matrix's place among those of all layers
  Range positions;
};

namespace detail {

inline size_t slots_for(size_t threads) { return 2 * threads + 1; }

void stream_blocks(const AttentionMap& map, size_t threads,
                   const std::function<void(const AttentionBlock&, ConstRows, size_t slot)>& make,
                   const std::function<void(const AttentionBlock&, size_t slot)>& take);

}  // namespace detail

// Calls make(block, weights, part) on several threads at once, and take(block, part) for one block at a time,
// ordered by layer, matrix and position. Parts are reused, so `make` finds an earlier block's in `part`.
// The blocks are the same for any number of threads.
template <class Part, class Make, class Take>
void stream_blocks(const AttentionMap& map, size_t threads, Make make, Take take) {
  struct alignas(64) Slot {
    Part part;
  };
  std::vector<Slot> slots(detail::slots_for(threads));
  detail::stream_blocks(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, size_t slot) { make(block, rows, slots[slot].part); },
      [&](const AttentionBlock& block, size_t slot) { take(block, slots[slot].part); });
}

}  // namespace attn_run
