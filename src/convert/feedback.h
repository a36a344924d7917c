// Error feedback (the GPTQ method): weights are rounded one after another, and each error is passed on to
// those still to come, so that the errors cancel on likely inputs. Its cost grows with the square of the
// inputs, so they are cut into segments, and an error stays in its own.
//
// Both results here are [inputs, segment length]: the segments' squares, one below the other.
#pragma once

#include <vector>

#include "dense.h"

namespace attn_run {

std::vector<Range> segments_of(ConstRows squares);

// x^T x, from 8-bit products, for segments of up to `longest` columns. Only the blocks on and above each
// square's diagonal are sure to be filled.
Dense gram_matrices(ConstRows x, size_t longest, const Compute& compute);

// For rotated `inputs`. Above a square's diagonal is how much of the column's error goes to the row's weight,
// and on it is what a miss costs.
Dense error_feedback(ConstRows inputs, size_t longest, const Compute& compute);

}  // namespace attn_run
