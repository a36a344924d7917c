// A GGUF file as a source of weights, like a folder. They are decoded once, and then run exactly.
#pragma once

#include "attn_run/formats/gguf.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

Model read_gguf_model(const std::shared_ptr<const Gguf>& opened, const LoadOptions& options);
ModelText read_gguf_text(const Gguf& file);

}  // namespace attn_run
