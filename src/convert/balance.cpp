#include "balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {
namespace {

// The `index`th 64 inputs of a panel of floats, widened.
void read_square(const Linear& linear, size_t panel, size_t index, Rows square) {
  const DType type = linear.format == PanelFormat::f32   ? DType::f32
                     : linear.format == PanelFormat::f16 ? DType::f16
                                                         : DType::bf16;
  const size_t bytes = panel_bytes(linear.format, panel_width);
  widen(type, {linear.panel(panel) + index * bytes, bytes}, {square.data, panel_width * panel_width});
}

// For each input, over all outputs.
std::vector<double> squared_weights(const Linear& linear, const Compute& compute) {
  std::vector<double> totals(linear.inputs);
  for_each_with_scratch(compute, linear.inputs / panel_width, 2 * panel_width,
                        [&](size_t index, Rows scratch) {
                          const Rows square = scratch.slice(block(0));
                          const Rows sums = scratch.slice(block(1));
                          const std::span<float> all_sums(sums.data, panel_width * panel_width);
                          std::ranges::fill(all_sums, 0);
                          for (size_t panel = 0; panel < linear.outputs / panel_width; ++panel) {
                            read_square(linear, panel, index, square);
#pragma omp simd
                            for (size_t i = 0; i < all_sums.size(); ++i)
                              all_sums[i] += square.data[i] * square.data[i];
                          }
                          for (size_t i = 0; i < panel_width; ++i)
                            totals[block(index).begin + i] = compute.kernels->sum(sums[i]);
                        });
  return totals;
}

std::vector<float> column_means(ConstRows rows) {
  std::vector<float> means(rows.columns);
  for (size_t r = 0; r < rows.rows; ++r) add_scaled(1 / static_cast<float>(rows.rows), rows[r], means);
  return means;
}

std::vector<double> squared_distances(ConstRows rows, std::span<const float> centre) {
  std::vector<float> sums(rows.columns);
  for (size_t r = 0; r < rows.rows; ++r) {
    const float* row = rows[r].data();
#pragma omp simd
    for (size_t i = 0; i < rows.columns; ++i) sums[i] += (row[i] - centre[i]) * (row[i] - centre[i]);
  }
  return {sums.begin(), sums.end()};
}

// Relative to their mean, and kept from 0: a channel that was silent in the sample may yet speak.
std::vector<double> relative(std::vector<double> squares) {
  const double mean =
      std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(squares.size());
  if (!std::isfinite(mean)) fail("its weights or inputs are not finite: the model is damaged");
  std::vector<double> sorted = squares;
  std::ranges::sort(sorted);
  const double floor = 1e-3 * sorted[sorted.size() * 3 / 4] + 1e-12 * mean;
  for (double& square : squares) square = mean > 0 ? (square + floor) / mean : 1;
  return squares;
}

}  // namespace

Balance::Balance(const Linear& exact, ConstRows inputs, double input_share, const Compute& compute)
    : centre_(column_means(inputs)) {
  const std::vector<double> variances = relative(squared_distances(inputs, centre_));
  const std::vector<double> weights = relative(squared_weights(exact, compute));
  for (size_t i = 0; i < exact.inputs; ++i) {
    gains_.push_back(static_cast<float>(math::pow(weights[i], (1 - input_share) / 2) /
                                        math::pow(variances[i], input_share / 2)));
    shifts_.push_back(-centre_[i] * gains_[i]);
  }
}

void Balance::apply_to_inputs(Rows inputs, const Compute& compute) const {
  parallel_for(compute.threads, inputs.rows, [&](size_t r) {
    float* row = inputs[r].data();
#pragma omp simd
    for (size_t i = 0; i < inputs.columns; ++i) row[i] = row[i] * gains_[i] + shifts_[i];
    compute.kernels->hadamard(row, inputs.columns);
  });
}

PanelRow Balance::apply_to_weights(const Linear& exact, size_t panel, Rows weights) const {
  PanelRow products{};
  for (size_t index = 0; index < exact.inputs / panel_width; ++index) {
    read_square(exact, panel, index, weights.slice(block(index)));
    for (const size_t input : block(index).indices()) {
      const float centre = centre_[input];
      const float factor = 1 / (gains_[input] * panel_width);  // two rotations multiply by 64
      float* row = weights[input].data();
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        products[c] += centre * row[c];
        row[c] *= factor;
      }
    }
    rotate_columns(weights.slice(block(index)));
  }
  return products;
}

}  // namespace attn_run
