#include "quantize.h"

#include <algorithm>
#include <optional>

#include "attn_run/base/error.h"
#include "balance.h"
#include "feedback.h"
#include "rounding.h"

namespace attn_run {

void quantize_matrix(const Linear& exact, Rows inputs, const Method& method, const std::string& name,
                     TensorStore& store, const Compute& compute) {
  const Balance balance =
      in_context(name, [&] { return Balance(exact, inputs, method.input_share, compute); });
  std::optional<Dense> feedback;
  if (method.feedback_inputs > 0 && inputs.rows > 0) {
    balance.apply_to_inputs(inputs, compute);
    feedback = error_feedback(inputs, method.feedback_inputs, compute);
  }

  const NewMatrix matrix(store, name, method.format, exact.inputs, exact.outputs);
  std::ranges::copy(balance.gains(), matrix.gains.begin());
  std::ranges::copy(balance.shifts(), matrix.shifts.begin());
  for_each_with_scratch(compute, matrix.panels.rows, exact.inputs, [&](size_t panel, Rows weights) {
    const PanelRow products = balance.apply_to_weights(exact, panel, weights);
    for (const size_t c : block(panel).indices()) matrix.bias[c] = exact.bias[c] + products[c % panel_width];
    const std::span<std::byte> codes = matrix.panels[panel];
    matrix.record(panel, feedback
                             ? round_with_feedback(*compute.kernels, weights, *feedback, method.format, codes)
                             : round_to_nearest(weights, codes));
  });
}

}  // namespace attn_run
