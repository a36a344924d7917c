#pragma once

#include <string_view>
#include <vector>

#include "attn_run/base/json_object.h"
#include "attn_run/model/model.h"

namespace attn_run {

// One id or a list, such as eos_token_id.
std::vector<TokenId> read_token_ids(const JsonObject& settings, std::string_view key);

// For a model that samples and names no top-k.
void assume_top_k(GenerationDefaults& defaults);

// From generation_config.json, or from the config.json of a model without one. A setting that we lack or
// cannot use is no Error here, since scoring does not need it: it is kept in `decoding_rules`.
GenerationDefaults read_generation_defaults(const JsonObject& settings);

// Checks the settings' ranges. Drops rules that this kind of model has no use for, and end tokens that it
// cannot write. Adds the tokenizer's own end token if a chat ends its turns with it.
void settle_defaults(GenerationDefaults& defaults, const Tokenizer& tokenizer, const PromptFormat& format,
                     size_t vocabulary);

}  // namespace attn_run
