// One target's table of kernels. ../targets.cmake compiles this file once for each target.
#include "attend.h"
#include "multiply.h"
#include "packing.h"
#include "state.h"
#include "targets.h"

namespace attn_run::ATTN_RUN_TARGET {

constinit const Kernels kernels {
  .name = ATTN_RUN_TARGET_NAME, .multiply = multiply, .prepare = prepare,
#if ATTN_RUN_SHORT_SUMS
  .bound_inputs = bound_inputs,
#endif
  .read_column = read_column, .interleave = interleave, .normalize = normalize, .rotate = rotate,
  .hadamard = hadamard, .soft_cap = soft_cap, .gate = gate, .convolve = convolve, .delta_gates = delta_gates,
  .delta_rule = delta_rule, .store = store_positions, .copy_positions = copy_positions, .attend = attend,
  .attention_weights = attention_weights, .sum = sum, .maximum = maximum, .find_at_least = find_at_least,
  .exponentiate = exponentiate, .zero_below = zero_below,
};

}  // namespace attn_run::ATTN_RUN_TARGET
