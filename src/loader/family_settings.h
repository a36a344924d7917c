// Parts of config.json that all kinds of family have.
#pragma once

#include <functional>
#include <optional>

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"
#include "rope.h"

namespace attn_run {

Activation read_activation(const JsonObject& settings, std::string_view key, const std::string& fallback);

float inverse_root(double size);

// A `head_size` of 0 is the width shared among the heads.
void set_attention(Config& config, size_t layers, size_t heads, size_t kv_heads, size_t head_size = 0);

// The keys that every decoder since GPT-NeoX shares.
void read_sizes(const JsonObject& settings, Config& config, size_t head_size = 0);
// The same for one with RMSNorm and a gated FFN. The last two are the family's defaults.
void read_gated_sizes(const JsonObject& settings, Config& config, size_t head_size = 0,
                      double epsilon = 1e-6);

// If the config has them: for each layer, "full_attention" or `other`.
std::optional<std::vector<std::string>> read_layer_types(const JsonObject& settings, const Config& config,
                                                         std::string_view other);

// By layer_types if the config has it, and else by the family's rule.
void set_windows(const JsonObject& settings, Config& config, size_t window,
                 const std::function<bool(size_t)>& slides);

// rope_parameters, or the older rope_scaling.
std::optional<JsonObject> rope_settings(const JsonObject& settings);
Rope read_rope(const JsonObject& settings, std::string_view base_key);
// The first `channels` of each head turn, or else all.
void add_rope(Config& config, const Rope& rope, std::optional<size_t> channels = std::nullopt);
// How many of a head's channels turn. `share` counts unless the rope's own settings have one.
size_t rotary_channels(const JsonObject& settings, size_t head_size, double share);
void refuse_partial_rope(const JsonObject& settings);

// The class that saved the model, such as BertForMaskedLM, or "".
std::string class_name(const JsonObject& settings);

// Unless it has that many, they get transformers' names: LABEL_0 and so on.
void set_label_count(Config& config, size_t count);

// If the model classifies texts, gives it that head and its labels, and returns true.
bool read_labels(const JsonObject& settings, Config& config);

}  // namespace attn_run
