#include "rounding.h"

#include <algorithm>
#include <cmath>

namespace attn_run {
namespace {

using Line = std::array<float, panel_width>;

// These two are written so that compilers vectorize them.
float rounded(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }
float between(float least, float x, float most) {
  x = x > least ? x : least;
  return x < most ? x : most;
}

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

using Grids = std::array<uint8_t, panel_width>;

// Rounds one group of q4 weights to given grids, from its last input to its first.
class GroupRounding {
 public:
  // `wanted` has the feedback from later groups, and `feedback` is this group's own square of it.
  GroupRounding(ConstRows exact, ConstRows wanted, ConstRows feedback, const Grids& chosen) : grids(chosen) {
    Line lowest;
    Line steps;
    for (size_t c = 0; c < panel_width; ++c) {
      lowest[c] = static_cast<float>(q4_value(0, grids[c]));
      steps[c] = static_cast<float>(q4_value(1, grids[c])) - lowest[c];
    }
    for (size_t i = q4_group; i-- > 0;) {
      Line target;
      std::ranges::copy(wanted[i], target.begin());
      for (size_t later = i + 1; later < q4_group; ++later)
        add_scaled(feedback[i][later], errors[later], target);
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        codes[i][c] = rounded(between(0, (target[c] - lowest[c]) / steps[c], 15));
        const float value = lowest[c] + codes[i][c] * steps[c];
        const float miss = (target[c] - value) * feedback[i][i];
        errors[i][c] = exact[i][c] - value;
        costs[c] += miss * miss;
      }
    }
  }

  Grids grids;
  std::array<Line, q4_group> codes;
  std::array<Line, q4_group> errors;
  Line costs{};
};

// The grid that spans `low` to `high`, with its step and its shift nudged by so many.
uint8_t grid_near(float low, float high, int step_nudge, int shift_nudge) {
  const int step =
      std::clamp(static_cast<int>(rounded(between(0, (high - low) / 15, 16))) + step_nudge, 1, 16);
  const float off_centre = between(-8, -2 * (low + high) / static_cast<float>(step), 8);
  int grid = step - 1 + 16 * std::clamp(8 + static_cast<int>(rounded(off_centre)) + shift_nudge, 0, 15);
  while (q4_value(0, grid) < -127) grid -= 16;
  while (q4_value(15, grid) > 127) grid += 16;
  return static_cast<uint8_t>(grid);
}

// Tries the grids around the obvious one. Each column takes that which costs it least.
GroupRounding round_group(ConstRows exact, ConstRows wanted, ConstRows feedback) {
  Line low{};
  Line high{};
  for (size_t i = 0; i < q4_group; ++i) {
    for (size_t c = 0; c < panel_width; ++c) {
      low[c] = std::min(low[c], wanted[i][c]);
      high[c] = std::max(high[c], wanted[i][c]);
    }
  }
  Grids best{};
  Line least;
  least.fill(INFINITY);
  for (int step_nudge = -2; step_nudge <= 1; ++step_nudge) {
    for (int shift_nudge = -2; shift_nudge <= 2; ++shift_nudge) {
      Grids grids;
      for (size_t c = 0; c < panel_width; ++c) grids[c] = grid_near(low[c], high[c], step_nudge, shift_nudge);
      const GroupRounding trial(exact, wanted, feedback, grids);
      for (size_t c = 0; c < panel_width; ++c) {
        if (trial.costs[c] < least[c]) best[c] = grids[c];
        least[c] = std::min(least[c], trial.costs[c]);
      }
    }
  }
  return {exact, wanted, feedback, best};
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
  ColumnTotals totals{column_scales(weights, 127)};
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

    const GroupRounding rounding = round_group(errors.slice({first, end}), wanted,
                                               feedback.slice({first, end}).columns_from(first, q4_group));
    const std::span<std::byte> group = panel.subspan(panel_bytes(PanelFormat::q4, first));
    std::ranges::copy(std::as_bytes(std::span(rounding.grids)), group.begin());
    for (size_t i = 0; i < q4_group; ++i) {
      std::ranges::copy(rounding.errors[i], errors[first + i].begin());
      for (size_t c = 0; c < panel_width; ++c) {
        const auto code = static_cast<int>(rounding.codes[i][c]);
        group[panel_width + (i / 8 * panel_width + c) * 4 + i % 4] |= static_cast<std::byte>(code << (i & 4));
        totals.sums[c] += q4_value(code, rounding.grids[c]);
      }
    }
  }
  return totals;
}

}  // namespace attn_run
