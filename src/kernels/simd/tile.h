// The main inner loop: a few rows times a panel. It serves the projections, the scores and the values.
#pragma once

#include "vectors.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// A kind of panel says how to take one step along the inputs, which uses four bytes of each row. It is
// the first `width` columns of `stride`.
template <class Stored, size_t width = panel_width, size_t stride = width>
struct FloatPanel {
  using Scalar = float;
  using Vector = Floats;
  static constexpr size_t columns = width;
  static constexpr size_t column_bytes = sizeof(Stored);
  static constexpr size_t step_bytes = stride * column_bytes;
  static constexpr size_t most_sums = sum_registers;

  static HWY_INLINE Floats weights(const std::byte* at) {
    const hn::Rebind<Stored, decltype(floats)> stored;
    const auto raw = hn::LoadU(stored, reinterpret_cast<const Stored*>(at));
    if constexpr (sizeof(Stored) == 4) {
      return raw;
    } else {
      return hn::PromoteTo(floats, raw);
    }
  }
  static HWY_INLINE Floats multiply_add(Floats x, Floats w, Floats sums) { return fused(x, w, sums); }
};

template <bool signed_inputs, size_t width = panel_width, size_t stride = width>
struct BytePanel {
  using Scalar = int32_t;
  using Vector = Ints;
  static constexpr size_t columns = width;
  static constexpr size_t column_bytes = 4;
  static constexpr size_t step_bytes = stride * column_bytes;
  static constexpr size_t most_sums = signed_inputs ? dot_sum_registers : sum_registers;

  static HWY_INLINE Ints weights(const std::byte* at) { return load(reinterpret_cast<const int32_t*>(at)); }
  static HWY_INLINE Ints multiply_add(Ints x, Ints w, Ints sums) { return dot<signed_inputs>(x, w, sums); }
};

// Where a sum over signed inputs starts, given the sums of the columns' weights.
HWY_INLINE Ints offset_correction(const int32_t* weight_sums) {
  if constexpr (input_offset == 0) return hn::Zero(ints);
  return hn::Neg(hn::ShiftLeft<7>(load(weight_sums)));
}

// How far ahead of itself a loop that waits for memory fetches, in bytes.
inline constexpr size_t fetch_distance = 8192;

// How many vectors of columns a tile takes in one pass along the inputs.
template <class Panel>
constexpr size_t tile_vectors(size_t rows) {
  const size_t widest = rows < 3 ? 8 : 4;  // The weights need registers too.
  return std::min({Panel::columns / lanes, std::bit_floor(Panel::most_sums / rows), widest});
}

struct TileWork {
  const std::byte* rows;
  size_t row_stride;  // bytes
  const std::byte* panel;
  size_t steps;
  // Memory to fetch meanwhile, at `pace` / 256 of the rate at which the panel is read.
  const std::byte* ahead;
  size_t pace = 256;
};

// For each of `rows` rows and each vector of columns: finish(row, column, start(row, column) + products).
// A column lives in a lane and adds its products in input order, so the tile's shape changes no bit.
template <size_t rows, class Panel, class Start, class Finish>
HWY_INLINE void tile(const TileWork& work, Start start, Finish finish) {
  using Vector = typename Panel::Vector;
  constexpr size_t vectors = tile_vectors<Panel>(rows);
  constexpr size_t vector_bytes = lanes * Panel::column_bytes;
  // A short tile is mostly the only one, and fetches what it will read itself: into the first-level cache.
  constexpr int cache_level = rows < tile_rows ? 3 : 2;
  const std::byte* ahead = work.ahead;
  const size_t ahead_step = vectors * vector_bytes * work.pace / 256;

  for (size_t column = 0; column < Panel::columns; column += vectors * lanes) {
    Vector sums[rows][vectors];
    ATTN_RUN_UNROLL for (size_t r = 0; r < rows; ++r) {
      ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) sums[r][v] = start(r, column + v * lanes);
    }
    const std::byte* panel = work.panel + column * Panel::column_bytes;
    const std::byte* const end = work.rows + 4 * work.steps;
    _Pragma("GCC unroll 1") for (const std::byte* inputs = work.rows; inputs != end; inputs += 4) {
      Vector weights[vectors];
      ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) weights[v] =
          Panel::weights(panel + v * vector_bytes);
      ATTN_RUN_UNROLL for (size_t at = 0; at < vectors * vector_bytes; at += 64)
          __builtin_prefetch(ahead + at, 0, cache_level);
      ATTN_RUN_UNROLL for (size_t r = 0; r < rows; ++r) {
        const auto* input = reinterpret_cast<const typename Panel::Scalar*>(inputs + r * work.row_stride);
        const Vector x = hn::Set(hn::DFromV<Vector>(), *input);
        ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) sums[r][v] =
            Panel::multiply_add(x, weights[v], sums[r][v]);
      }
      panel += Panel::step_bytes;
      ahead += ahead_step;
    }
    ATTN_RUN_UNROLL for (size_t r = 0; r < rows; ++r) {
      ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) finish(r, column + v * lanes, sums[r][v]);
    }
  }
}

// The same for a row count, from 1 to tile_rows, that is known only at run time.
template <class Panel, size_t most = tile_rows, class Start, class Finish>
HWY_INLINE void tile_of(size_t rows, const TileWork& work, Start start, Finish finish) {
  if constexpr (most > 1) {
    if (rows < most) return tile_of<Panel, most - 1>(rows, work, start, finish);
  }
  tile<most, Panel>(work, start, finish);
}

HWY_INLINE void prefetch(const void* from, size_t bytes) {
  ATTN_RUN_UNROLL for (size_t at = 0; at < bytes; at += 64)
      __builtin_prefetch(static_cast<const char*>(from) + at);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
