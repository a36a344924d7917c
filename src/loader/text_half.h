// A checkpoint that also reads images holds a language model, which runs on text alone.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "attn_run/base/json.h"
#include "checkpoint.h"

namespace attn_run {

// The config.json that the language model would have by itself. Any other config comes back as it is.
Json text_config(const Json& config);

// A tensor's or a module's name in that model. Nothing if it belongs to another part.
std::optional<std::string> text_name(std::string_view name);

Checkpoint text_tensors(const Checkpoint& checkpoint);

}  // namespace attn_run
