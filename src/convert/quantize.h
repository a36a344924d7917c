#pragma once

#include <string>

#include "dense.h"

namespace attn_run {

struct Method {
  PanelFormat format;      // q8 or q4
  size_t feedback_inputs;  // the longest segment of error feedback; with 0, q8 rounds to the nearest
  double input_share;      // see Balance
};

// Adds `exact` to `store`, quantized. `inputs`, [samples, exact.inputs], are typical of it, and are
// overwritten. A q8 matrix that is only looked up in needs none.
void quantize_matrix(const Linear& exact, Rows inputs, const Method& method, const std::string& name,
                     TensorStore& store, const Compute& compute);

}  // namespace attn_run
