// Rounds a product's input rows to bytes, and lays them out for the tile that will read them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include "vectors.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// 32 inputs of one row, as the group tile reads them. Where weights or inputs have a scale for each 16, the
// group has two parts, and the arrays have an entry for each.
struct InputGroup {
  int32_t steps[group_steps];  // four signed bytes each
  int32_t starts[2];           // of a part's sum: minus the codes' centre times the sum of its inputs
  float scales[2];             // what one unit of a byte is worth
  float totals[2];             // of a part's inputs, scaled
};

// A step of a row that 16-bit sums could not be trusted with; see short_sums.h.
struct Aside {
  uint32_t step;
  int32_t inputs;
};

// The parts of Product::prepared. A product uses either the bytes, or the groups and asides.
struct Prepared {
  float* scales;              // [rows]: what one unit of a byte is worth, where a row has one scale
  Matrix<std::byte> bytes;    // [rows][inputs]
  Matrix<InputGroup> groups;  // [inputs / 32][rows]
  Matrix<Aside> asides;       // [rows][1 + inputs / 4]; the first entry's `step` counts the others

  HWY_INLINE explicit Prepared(const Product& product) {
    const size_t rows = product.input.rows;
    const size_t inputs = product.linear->inputs;
    scales = reinterpret_cast<float*>(product.prepared);
    // Rows a power of two apart would crowd one set of the cache.
    bytes = {reinterpret_cast<std::byte*>(scales + padded(rows)), rows, inputs, inputs + 64};
    groups = {reinterpret_cast<InputGroup*>(bytes.data), inputs / group_inputs, rows};
    asides = {reinterpret_cast<Aside*>(groups.data + groups.rows * rows), rows, 1 + inputs / 4};
  }
};
static_assert(sizeof(InputGroup) + group_steps * sizeof(Aside) <=
              prepared_bytes(1, group_inputs) - prepared_bytes(1, 0));

// For q8 and q4: balances and rotates a row, and rounds it with one scale, which it returns.
HWY_INLINE float round_rotated(const Linear& linear, const float* row, int offset, float* scratch,
                               std::byte* out) {
  const auto balanced = [row, gains = linear.gains, shifts = linear.shifts](size_t i) ATTN_RUN_LAMBDA {
    return fused(load(row + i), load(gains + i), load(shifts + i));
  };
  return rotate_to_bytes(linear.inputs, balanced, offset, scratch, out);
}

// For a GGUF file's codes: rounds each `run` inputs with a scale of their own. `scales` has one for each 16.
template <size_t run>
HWY_NOINLINE void round_runs(std::span<const float> row, float* scales, std::byte* out) {
  for (size_t first = 0; first < row.size(); first += group_inputs) {
    Floats gains[group_inputs / run];
    ATTN_RUN_UNROLL for (size_t start = 0; start < group_inputs; start += run) {
      Floats peaks = all(least_peak);
      ATTN_RUN_UNROLL for (size_t i = start; i < start + run; i += lanes) peaks =
          greater_size(peaks, hn::Abs(load(&row[first + i])));
      const float peak = fold_lanes(peaks, greater_size);
      scales = std::fill_n(scales, run / 16, peak * (1.F / 127));
      gains[start / run] = all(127 / peak);
    }
    store_bytes<group_inputs>(
        [&](size_t i) ATTN_RUN_LAMBDA { return fused(load(&row[first + i]), gains[i / run], all(rounder)); },
        out + first);
  }
}

// The sums of 16 signed bytes: of the first two of each four, and of the last two. Each is 16 bits of the
// result, and is 1,024 too high.
HWY_INLINE uint32_t biased_pair_sums(const std::byte* bytes) {
  constexpr uint64_t every_other = 0x00FF00FF00FF00FF;
  uint64_t words[2];
  std::memcpy(words, bytes, sizeof words);
  uint64_t sums = 0;
  ATTN_RUN_UNROLL for (const uint64_t word : words) {
    const uint64_t biased = word ^ 0x8080808080808080;
    sums += (biased & every_other) + (biased >> 8 & every_other);
  }
  return static_cast<uint32_t>(sums + (sums >> 32));
}

// Fills one row's groups from its bytes. Without `scales`, the fields that need them are left alone.
template <size_t parts>
HWY_NOINLINE void fill_groups(const std::byte* bytes, const float* scales, int centre,
                              Matrix<InputGroup> groups, size_t row) {
  for (size_t index = 0; index < groups.rows; ++index, bytes += group_inputs) {
    InputGroup& group = groups[index][row];
    std::memcpy(group.steps, bytes, group_inputs);
    ATTN_RUN_UNROLL for (size_t part = 0; part < parts; ++part) {
      const uint32_t sums =
          biased_pair_sums(bytes + 16 * part) + (parts == 1 ? biased_pair_sums(bytes + 16) : 0);
      const int first = static_cast<int>(sums & 0xFFFF) - 2048 / static_cast<int>(parts);
      const int last = static_cast<int>(sums >> 16) - 2048 / static_cast<int>(parts);
      group.starts[part] = code_sum_of(-centre * first, -centre * last);
      if (scales == nullptr) continue;
      group.scales[part] = scales[2 * index + part];
      group.totals[part] = group.scales[part] * static_cast<float>(first + last);
    }
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
