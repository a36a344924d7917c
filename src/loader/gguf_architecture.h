#pragma once

#include "attn_run/formats/gguf.h"
#include "families.h"

namespace attn_run {

// The one tensor that is a setting: a divisor for each rotary frequency.
inline constexpr std::string_view rope_divisors_tensor = "rope_freqs.weight";

// An Error names a family or a key that we do not implement.
Architecture read_gguf_architecture(const Gguf& file);

}  // namespace attn_run
