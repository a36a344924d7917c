#include "rounding.h"

#include <algorithm>
#include <cmath>

namespace attn_run {
namespace {

using Line = std::array<float, panel_width>;

// To the nearest integer, in a way that compilers vectorize.
float rounded(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

// The unit in which each column's greatest magnitude is `peak`.
Line column_scales(ConstRows weights, float peak) {
  Line scales{};
  for (size_t input = 0; input < weights.rows; ++input) {
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c) scales[c] = std::max(scales[c], std::abs(weights[input][c]));
  }
  for (float& scale : scales) scale = std::max(scale / peak, 1e-30F);
  return scales;
}

// The 16 values that a step allows.
struct Grid {
  explicit Grid(int whole_step)
      : step(static_cast<float>(whole_step)), lowest(static_cast<float>(q4_value(0, whole_step))) {}

  float code(float x) const { return rounded(std::min(std::max((x - lowest) / step, 0.F), 15.F)); }
  float nearest(float x) const { return lowest + code(x) * step; }

  float step;
  float lowest;
};

// For each column, the step that fits one group of weights best.
std::array<int, panel_width> best_steps(ConstRows group) {
  std::array<int, panel_width> best{};
  Line least;
  least.fill(INFINITY);
  for (int step = 1; step <= q4_largest_step; ++step) {
    const Grid grid(step);
    Line errors{};
    for (size_t input = 0; input < group.rows; ++input) {
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        const float error = group[input][c] - grid.nearest(group[input][c]);
        errors[c] += error * error;
      }
    }
    for (size_t c = 0; c < panel_width; ++c) {
      if (errors[c] < least[c] || step == 1) best[c] = step;
      least[c] = std::min(least[c], errors[c]);
    }
  }
  return best;
}

}  // namespace

// For inputs x and errors e, the cost |x e|^2 is |U e|^2, where U^T U = x^T x. Row i of U holds only errors
// from i on, so when weights are rounded from the last to the first, weight i can cancel that row.
Dense error_feedback(ConstRows inputs, const Compute& compute) {
  Dense matrix = gram_matrix(inputs, compute);
  double trace = 0;
  for (size_t i = 0; i < matrix.rows; ++i) trace += matrix[i][i];
  // Damping keeps the method from trusting directions that the sample happened to miss.
  const auto damping = static_cast<float>(0.01 * trace / static_cast<double>(matrix.rows) + 1e-20);
  for (size_t i = 0; i < matrix.rows; ++i) matrix[i][i] += damping;
  cholesky(matrix, compute);
  for (size_t i = 0; i < matrix.rows; ++i) {
    for (float& value : matrix[i].subspan(i + 1)) value /= matrix[i][i];
  }
  return matrix;
}

ColumnTotals round_to_q8(ConstRows weights, std::span<std::byte> panel) {
  ColumnTotals totals{column_scales(weights, 127)};
  for (size_t input = 0; input < weights.rows; ++input) {
    for (size_t c = 0; c < panel_width; ++c) {
      const auto code = static_cast<int>(rounded(weights[input][c] / totals.scales[c]));
      panel[(input / 4 * panel_width + c) * 4 + input % 4] = static_cast<std::byte>(code);
      totals.sums[c] += code;
    }
  }
  return totals;
}

ColumnTotals round_to_q4(const Kernels& kernels, ConstRows weights, ConstRows feedback,
                         std::span<std::byte> panel) {
  ColumnTotals totals{column_scales(weights, static_cast<float>(q4_value(15, q4_largest_step)))};
  const size_t inputs = weights.rows;
  const Dense errors(inputs, panel_width);  // each weight in units, and once it is rounded, its error
  const Dense wanted(q4_group, panel_width);
  for (size_t end = inputs; end > 0; end -= q4_group) {
    const size_t first = end - q4_group;
    for (size_t i = 0; i < q4_group; ++i) {
      for (size_t c = 0; c < panel_width; ++c)
        wanted[i][c] = errors[first + i][c] = weights[first + i][c] / totals.scales[c];
    }
    add_product(kernels, feedback.slice({first, end}).columns_from(end, inputs - end),
                errors.slice({end, inputs}), wanted);

    const std::array<int, panel_width> steps = best_steps(wanted);
    const std::span<std::byte> group = panel.subspan(panel_bytes(PanelFormat::q4, first));
    std::ranges::transform(steps, group.begin(), [](int step) { return static_cast<std::byte>(step); });
    for (size_t i = q4_group; i-- > 0;) {
      for (size_t later = first + i + 1; later < end; ++later)
        add_scaled(feedback[first + i][later], errors[later], wanted[i]);
      for (size_t c = 0; c < panel_width; ++c) {
        const auto code = static_cast<int>(Grid(steps[c]).code(wanted[i][c]));
        group[panel_width + (i / 8 * panel_width + c) * 4 + i % 4] |= static_cast<std::byte>(code << (i & 4));
        errors[first + i][c] -= static_cast<float>(q4_value(code, steps[c]));
        totals.sums[c] += q4_value(code, steps[c]);
      }
    }
  }
  return totals;
}

}  // namespace attn_run
