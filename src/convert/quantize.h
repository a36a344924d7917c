#pragma once

#include <string>

#include "dense.h"

namespace attn_run {

// Adds `exact` to `store` as q8 or q4. `inputs`, [samples, exact.inputs], are typical of it, and are
// overwritten. A matrix that is only looked up in needs none.
void quantize_matrix(const Linear& exact, Rows inputs, PanelFormat format, const std::string& name,
                     TensorStore& store, const Compute& compute);

}  // namespace attn_run
