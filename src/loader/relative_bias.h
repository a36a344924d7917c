#pragma once

#include "checkpoint.h"

namespace attn_run {

// From a checkpoint's [buckets, heads] to what RelativeBias takes, [heads][2 * reach + 1].
std::vector<float> bias_by_distance(const Source& buckets, size_t reach, Stack stack);

}  // namespace attn_run
