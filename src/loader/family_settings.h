// Parts of config.json that all kinds of family have.
#pragma once

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"

namespace attn_run {

Activation read_activation(const JsonObject& settings, std::string_view key, const std::string& fallback);

float inverse_root(double size);

// A `head_size` of 0 is the width shared among the heads.
void set_attention(Config& config, size_t layers, size_t heads, size_t kv_heads, size_t head_size = 0);

// The class that saved the model, such as BertForMaskedLM, or "".
std::string class_name(const JsonObject& settings);

// If the model classifies texts, gives it that head and its labels, and returns true.
bool read_labels(const JsonObject& settings, Config& config);

}  // namespace attn_run
