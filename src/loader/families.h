#pragma once

#include "attn_run/base/json_object.h"
#include "checkpoint.h"

namespace attn_run {

// From config.json. An Error names a family or a setting that we do not implement.
Architecture read_architecture(const JsonObject& settings);

// An Error if the checkpoint has a bias that the config denies: transformers would run without it.
void check_biases(const JsonObject& settings, const Checkpoint& checkpoint);

// The Error for a `key` that names a family other than the `known` ones.
[[noreturn]] void refuse_family(std::string_view key, std::string_view family, std::string_view known);

}  // namespace attn_run
