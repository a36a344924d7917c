// From the config.json of a family whose layers may have a state to a Config, with transformers' defaults.
#pragma once

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"

namespace attn_run {

void configure_lfm2(const JsonObject& settings, Config& config);
void configure_qwen3_5(const JsonObject& settings, Config& config);

}  // namespace attn_run
