#pragma once

#include "attn_run/model/model.h"

namespace attn_run {

// Checks the settings' ranges. Drops end tokens that the model cannot write, and adds the tokenizer's own
// if a chat ends its turns with it.
void settle_defaults(GenerationDefaults& defaults, const Tokenizer& tokenizer, const PromptFormat& format,
                     size_t vocabulary);

}  // namespace attn_run
