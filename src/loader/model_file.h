// m.bin: a safetensors file whose tensors are used where they lie.
#pragma once

#include "attn_run/formats/safetensors.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

bool is_model_file(const Safetensors& file);

Model read_model_file(Safetensors opened, const LoadOptions& options);

}  // namespace attn_run
