// The inner loop for weights that must be unpacked, or that have a scale for each 32 inputs.
//
// tile.h keeps sums in registers and streams weights past them, so each few rows would unpack the weights
// again. Here one group of weights stays in registers, unpacked once, and all the rows stream past it, with
// their sums in the first-level cache. The panel is read once and in order, so a few rows cost what one does.
//
// A kind of `Columns` is one vector of columns of one group, and has:
//   unpack(panel, input, column)       fills `weights`, a vector for each step
//   parts, centre                      as in InputGroup; if `starts_sums`, a part's sum begins at its start
//   multiply_add(weights, x, sum)      one step of a part's sum
//   finish(parts' sums, group, sums)   adds the parts to a row's sums, which are of the type Scalar
#pragma once

#include <algorithm>
#include <cstring>

#include "prepare.h"
#include "tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// The most rows whose sums, and two groups of whose inputs, stay in the first-level cache.
inline constexpr size_t group_tile_rows = 64;

template <class Columns, size_t vectors>
HWY_INLINE void add_group(const Columns (&held)[vectors], const InputGroup& group,
                          typename Columns::Scalar* sums) {
  constexpr size_t part_steps = group_steps / Columns::parts;
  Ints parts[vectors][Columns::parts];
  ATTN_RUN_UNROLL for (size_t step = 0; step < group_steps; ++step) {
    const size_t part = step / part_steps;
    const Ints x = hn::Set(ints, group.steps[step]);
    ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) {
      if (step % part_steps == 0)
        parts[v][part] = hn::Set(ints, Columns::starts_sums ? group.starts[part] : 0);
      parts[v][part] = Columns::multiply_add(held[v].weights[step], x, parts[v][part]);
    }
  }
  const auto first = held[0].finish(parts[0], group, load(sums));
  if constexpr (vectors == 2) store(held[1].finish(parts[1], group, load(sums + lanes)), sums + lanes);
  store(first, sums);
}

// sums[row][64] = the products of `groups`, [inputs / 32][rows], with a panel.
template <class Columns>
HWY_NOINLINE void group_tile(Matrix<const InputGroup> groups, const std::byte* panel,
                             typename Columns::Scalar* sums) {
  constexpr size_t vectors = HWY_TARGET == HWY_AVX3 ? 2 : 1;
  constexpr size_t passes = Line::size / vectors;
  constexpr size_t pass_bytes = divide_up(Columns::group_bytes, passes);
  const size_t rows = groups.columns;
  const size_t input_lines = rows > tile_rows ? divide_up(rows * sizeof(InputGroup), 64 * passes) : 0;
  std::memset(sums, 0, rows * panel_width * sizeof *sums);
  for (size_t index = 0; index < groups.rows; ++index) {
    const InputGroup* const first = groups[index].data();
    const auto* next_inputs = reinterpret_cast<const std::byte*>(first + groups.stride);
    _Pragma("GCC unroll 1") for (size_t pass = 0; pass < passes; ++pass) {
      const size_t column = pass * vectors * lanes;
      prefetch(panel + index * Columns::group_bytes + fetch_distance + pass * pass_bytes, pass_bytes);
      for (size_t i = 0; i < input_lines; ++i, next_inputs += 64) __builtin_prefetch(next_inputs);
      Columns held[vectors];
      ATTN_RUN_UNROLL for (size_t v = 0; v < vectors; ++v) held[v].unpack(panel, index * group_inputs,
                                                                          column + v * lanes);
      auto* row_sums = sums + column;
      for (const InputGroup* group = first; group != first + rows; ++group, row_sums += panel_width)
        add_group(held, *group, row_sums);
    }
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
