#pragma once

#include <functional>

#include "attn_run/base/progress.h"
#include "parts.h"

namespace attn_run {

// Finds the few parts that quantizing hurts most, and returns the others, whose harm adds up to `budget`
// at most. `harm` measures the distance from the original when just the given parts are quantized.
std::vector<Part> triage(const std::vector<std::vector<Part>>& kinds, double budget,
                         const std::function<double(Parts)>& harm, const Progress& progress);

}  // namespace attn_run
