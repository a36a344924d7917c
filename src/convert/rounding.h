// From a panel of real weights, [inputs, 64], to a panel of codes.
#pragma once

#include <array>
#include <string>

#include "dense.h"

namespace attn_run {

// The int8 weights that a panel's codes stand for: what one unit is worth in each column, and their sums.
struct ColumnTotals {
  PanelRow scales{};
  std::array<int32_t, panel_width> sums{};
};

// To q8.
ColumnTotals round_to_nearest(ConstRows weights, std::span<std::byte> panel);

// To q8 or q4, with what error_feedback gave. It overwrites `weights`.
ColumnTotals round_with_feedback(const Kernels& kernels, Rows weights, ConstRows feedback, PanelFormat format,
                                 std::span<std::byte> panel);

// A q8 or q4 matrix's tensors, added to a store for the caller to fill.
struct NewMatrix {
  NewMatrix(TensorStore& store, const std::string& name, PanelFormat format, size_t inputs, size_t outputs);

  void record(size_t panel, const ColumnTotals& totals) const;

  Matrix<std::byte> panels;  // a row each
  std::span<float> gains;
  std::span<float> shifts;
  std::span<float> bias;
  std::span<float> scales;
  std::span<int32_t> sums;
};

}  // namespace attn_run
