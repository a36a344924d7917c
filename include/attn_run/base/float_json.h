// Floats in the fewest digits that give them back: 0.1, where a double would show 0.10000000149011612.
// Each value is held as its text, as a long number is, so only dump_json can write it; see exact_json.h.
#pragma once

#include <span>

#include "attn_run/base/json.h"

namespace attn_run {

// The values must be finite.
Json float_json(float value);
Json float_json(std::span<const float> values);

}  // namespace attn_run
