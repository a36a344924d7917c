#include "quantize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "attn_run/base/error.h"
#include "rounding.h"

namespace attn_run {
namespace {

// One panel's weights as [64 columns, inputs].
Dense read_columns(const Kernels& kernels, const Linear& linear, size_t panel) {
  Dense columns(panel_width, linear.inputs);
  for (size_t c = 0; c < panel_width; ++c)
    kernels.read_column(linear, panel * panel_width + c, columns[c].data());
  return columns;
}

std::vector<double> column_means(ConstRows rows) {
  std::vector<double> means(rows.columns);
  for (size_t r = 0; r < rows.rows; ++r) {
#pragma omp simd
    for (size_t i = 0; i < rows.columns; ++i) means[i] += rows[r][i];
  }
  for (double& mean : means) mean /= static_cast<double>(std::max<size_t>(rows.rows, 1));
  return means;
}

std::vector<double> squared_distances(ConstRows rows, std::span<const double> centre) {
  std::vector<double> sums(rows.columns);
  for (size_t r = 0; r < rows.rows; ++r) {
#pragma omp simd
    for (size_t i = 0; i < rows.columns; ++i) sums[i] += (rows[r][i] - centre[i]) * (rows[r][i] - centre[i]);
  }
  return sums;
}

std::vector<double> squared_weights(const Linear& linear, const Compute& compute) {
  const std::vector<double> zeros(linear.inputs);
  std::vector<std::vector<double>> by_panel(linear.outputs / panel_width);
  parallel_for(compute.threads, by_panel.size(), [&](size_t panel) {
    by_panel[panel] = squared_distances(read_columns(*compute.kernels, linear, panel), zeros);
  });
  std::vector<double> sums = zeros;
  for (const std::vector<double>& part : by_panel)
    std::ranges::transform(sums, part, sums.begin(), std::plus<>());
  return sums;
}

// Relative to their mean, and kept from 0: a channel that was silent in the sample may yet speak.
std::vector<double> relative(std::vector<double> squares) {
  const double mean =
      std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(squares.size());
  std::vector<double> sorted = squares;
  std::ranges::sort(sorted);
  const double floor = 1e-3 * sorted[sorted.size() * 3 / 4] + 1e-12 * mean;
  for (double& square : squares) square = mean > 0 ? (square + floor) / mean : 1;
  return squares;
}

// What makes one scale per row enough. An input's centre goes to the bias, where it stays exact, and each
// channel's size is shared evenly between input and weights: its gain is sqrt(weight norm / deviation).
struct Balance {
  Balance(const Linear& linear, ConstRows inputs, const Compute& compute) : centre(column_means(inputs)) {
    const std::vector<double> variances = relative(squared_distances(inputs, centre));
    const std::vector<double> weights = relative(squared_weights(linear, compute));
    for (size_t i = 0; i < linear.inputs; ++i) {
      gains.push_back(static_cast<float>(std::sqrt(std::sqrt(weights[i] / variances[i]))));
      shifts.push_back(static_cast<float>(-centre[i] * gains[i]));
    }
  }

  // What the tile will see of these inputs.
  void apply_to_inputs(Rows inputs, const Compute& compute) const {
    parallel_for(compute.threads, inputs.rows, [&](size_t r) {
#pragma omp simd
      for (size_t i = 0; i < inputs.columns; ++i) inputs[r][i] = inputs[r][i] * gains[i] + shifts[i];
      compute.kernels->hadamard(inputs[r].data(), inputs.columns);
    });
  }

  // The inverse, on one column of weights. Returns the column's product with the centre.
  double apply_to_weights(std::span<float> column, const Kernels& kernels) const {
    const double product = std::inner_product(column.begin(), column.end(), centre.begin(), 0.0);
#pragma omp simd
    for (size_t i = 0; i < column.size(); ++i) column[i] /= gains[i] * panel_width;
    kernels.hadamard(column.data(), column.size());
    return product;
  }

  std::vector<double> centre;
  std::vector<float> gains;
  std::vector<float> shifts;
};

}  // namespace

void quantize_matrix(const Linear& exact, Rows inputs, PanelFormat format, const std::string& name,
                     TensorStore& store, const Compute& compute) {
  const Kernels& kernels = *compute.kernels;
  const Balance balance(exact, inputs, compute);
  if (!std::ranges::all_of(balance.shifts, [](float shift) { return std::isfinite(shift); })) {
    fail("the weights or inputs of {} are not finite: the model is damaged", name);
  }
  std::optional<Dense> feedback;
  if (format == PanelFormat::q4) {
    balance.apply_to_inputs(inputs, compute);
    feedback = error_feedback(inputs, compute);
  }

  const auto add_floats = [&](const char* part, size_t size) {
    return store.add<float>(name + part, DType::f32, {size});
  };
  const std::span<std::byte> panels = store.add_panels(name, format, exact.inputs, exact.outputs);
  std::ranges::copy(balance.gains, add_floats(".gains", exact.inputs).begin());
  std::ranges::copy(balance.shifts, add_floats(".shifts", exact.inputs).begin());
  const std::span<float> bias = add_floats(".bias", exact.outputs);
  const std::span<float> scales = add_floats(".scales", exact.outputs);
  const std::span<int32_t> sums = store.add<int32_t>(name + ".sums", DType::i32, {exact.outputs});

  parallel_for(compute.threads, exact.outputs / panel_width, [&](size_t panel) {
    const size_t first = panel * panel_width;
    const Dense columns = read_columns(kernels, exact, panel);
    for (size_t c = 0; c < panel_width; ++c) {
      bias[first + c] =
          static_cast<float>(exact.bias[first + c] + balance.apply_to_weights(columns[c], kernels));
    }
    const Dense weights(exact.inputs, panel_width);
    transpose(columns, weights);
    const std::span<std::byte> codes = panels.subspan(panel * panel_bytes(format, exact.inputs));
    const ColumnTotals totals =
        feedback ? round_to_q4(kernels, weights, *feedback, codes) : round_to_q8(weights, codes);
    std::ranges::copy(totals.scales, &scales[first]);
    std::ranges::copy(totals.sums, &sums[first]);
  });
}

}  // namespace attn_run
