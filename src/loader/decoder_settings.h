// From each decoder family's config.json to a Config, with transformers' defaults.
#pragma once

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"

namespace attn_run {

void configure_gpt2(const JsonObject& settings, Config& config);
void configure_neo(const JsonObject& settings, Config& config);
void configure_neox(const JsonObject& settings, Config& config);
void configure_llama(const JsonObject& settings, Config& config);
void configure_olmo2(const JsonObject& settings, Config& config);
void configure_mistral(const JsonObject& settings, Config& config);
void configure_qwen2(const JsonObject& settings, Config& config);
void configure_qwen3(const JsonObject& settings, Config& config);
void configure_smollm3(const JsonObject& settings, Config& config);
void configure_granite(const JsonObject& settings, Config& config);
void configure_granite4(const JsonObject& settings, Config& config);
void configure_phi3(const JsonObject& settings, Config& config);
void configure_gemma2(const JsonObject& settings, Config& config);
void configure_gemma3(const JsonObject& settings, Config& config);

}  // namespace attn_run
