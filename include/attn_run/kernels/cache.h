#pragma once

#include <cstddef>
#include <cstdint>

#include "attn_run/kernels/linear.h"

namespace attn_run {

using PageId = uint32_t;

// A page holds this many positions, so its keys are one panel, with a column per position.
inline constexpr size_t page_size = panel_width;

// One head's part of a page: keys, then values.
//   f32   keys [width][64]; values [width / 64][64 positions][64]
//   int8  keys as a q8 panel, their scales [64] and sums [64]; values as width / 64 q8 panels, scales [64]
// The values of a narrow head are one panel of its 32 columns.
struct CacheFormat {
  bool int8 = false;
  size_t width = 0;  // the padded head size

  size_t panel_bytes() const { return width * page_size * (int8 ? 1 : 4); }
  size_t key_bytes() const { return panel_bytes() + (int8 ? 2 * page_size * 4 : 0); }
  size_t bytes() const { return key_bytes() + panel_bytes() + (int8 ? page_size * 4 : 0); }
};

inline constexpr size_t narrow_head = panel_width / 2;
inline constexpr size_t max_head_size = 512;

// One head's keys and values for one sequence.
struct HeadCache {
  CacheFormat format;
  std::byte* base = nullptr;
  size_t page_stride = 0;         // bytes
  const PageId* pages = nullptr;  // the sequence's pages in order; null if they lie in order from `base`

  std::byte* page(size_t index) const {
    return base + (pages != nullptr ? pages[index] : index) * page_stride;
  }
};

// The positions that a query sees: itself and, within `window` if that is not 0, all before it.
constexpr Range visible_keys(size_t position, size_t window) {
  return {window != 0 && position >= window ? position + 1 - window : 0, position + 1};
}

struct Query {
  const float* q = nullptr;  // [width]
  Range keys;
  float* out = nullptr;
  Range hidden = {};            // keys among those that it must not see
  const float* bias = nullptr;  // by key, over whole pages: added to the scaled score, in units of ln 2
  float cap = 0;                // the scaled score becomes cap * tanh(score / cap), unless it is 0
};

// The floats of scratch that a tile of queries needs for a sequence of `length` positions.
constexpr size_t attention_scratch(size_t length) { return tile_rows * 2 * padded(length); }

}  // namespace attn_run
