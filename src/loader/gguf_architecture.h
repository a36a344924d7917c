#pragma once

#include "attn_run/formats/gguf.h"
#include "families.h"

namespace attn_run {

// Such a tensor is part of the architecture, and no weight.
inline bool holds_rope_divisors(std::string_view tensor) {
  return tensor == "rope_freqs.weight" || tensor == "rope_factors_long.weight" ||
         tensor == "rope_factors_short.weight";
}

// An Error names a family or a key that we do not implement.
Architecture read_gguf_architecture(const Gguf& file);

// Whether it belongs to a block that predicts the tokens after the next, which we do not run.
bool is_of_draft_block(const Gguf& file, std::string_view tensor);

}  // namespace attn_run
