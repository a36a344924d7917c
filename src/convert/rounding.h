// From a panel of real weights, [inputs, 64], to a panel of codes.
#pragma once

#include <array>

#include "dense.h"

namespace attn_run {

// The int8 weights that a panel's codes stand for: what one unit is worth in each column, and their sums.
struct ColumnTotals {
  std::array<float, panel_width> scales{};
  std::array<int32_t, panel_width> sums{};
};

// How each weight's rounding error is passed on to those that are rounded after it, so that the errors
// cancel on likely inputs (the GPTQ method). [inputs, inputs], above the diagonal; on it is what a miss
// costs.
Dense error_feedback(ConstRows inputs, const Compute& compute);

ColumnTotals round_to_q8(ConstRows weights, std::span<std::byte> panel);
ColumnTotals round_to_q4(const Kernels& kernels, ConstRows weights, ConstRows feedback,
                         std::span<std::byte> panel);

}  // namespace attn_run
