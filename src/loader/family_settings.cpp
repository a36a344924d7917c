#include "family_settings.h"

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {

Activation read_activation(const JsonObject& settings, std::string_view key, const std::string& fallback) {
  const std::string name = settings.get(key, fallback);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::gelu_tanh;
  if (name == "gelu") return Activation::gelu_erf;
  if (name == "relu") return Activation::relu;
  settings.refuse(key, "silu, gelu, gelu_new, gelu_fast, gelu_pytorch_tanh and relu");
}

float inverse_root(double size) { return static_cast<float>(1 / std::sqrt(size)); }

void set_attention(Config& config, size_t layers, size_t heads, size_t kv_heads, size_t head_size) {
  if (head_size == 0 && (heads == 0 || config.width % heads != 0)) {
    fail("a width of {} cannot be shared among {} heads", config.width, heads);
  }
  if (layers > max_layers)
    fail("the model has {} layers, but the limit is {}", with_commas(layers), with_commas(max_layers));
  if (head_size == 0) head_size = config.width / heads;
  config.attention = {heads, kv_heads, head_size, inverse_root(static_cast<double>(head_size))};
  config.attention.layers.resize(layers);
}

std::optional<std::vector<std::string>> read_layer_types(const JsonObject& settings, const Config& config,
                                                         std::string_view other) {
  auto types = settings.find<std::vector<std::string>>("layer_types");
  if (!types) return types;
  if (types->size() != config.layers())
    fail("layer_types has {} entries for {} layers", types->size(), config.layers());
  for (const std::string& type : *types) {
    if (type != "full_attention" && type != other)
      settings.refuse("layer_types", fmt::format("full_attention and {}", other));
  }
  return types;
}

void set_windows(const JsonObject& settings, Config& config, size_t window,
                 const std::function<bool(size_t)>& slides) {
  const auto types = read_layer_types(settings, config, "sliding_attention");
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    if (types ? (*types)[layer] == "sliding_attention" : slides(layer))
      config.attention.layers[layer].window = window;
  }
}

std::optional<JsonObject> rope_settings(const JsonObject& settings) {
  // As in transformers, a rope_scaling that says anything replaces all of rope_parameters.
  const auto scaling = settings.child("rope_scaling");
  return scaling && !scaling->json().empty() ? scaling : settings.child("rope_parameters");
}

Rope read_rope(const JsonObject& settings, std::string_view base_key) {
  return {rope_settings(settings), settings.get(base_key, 1e4),
          settings.find<size_t>("original_max_position_embeddings")};
}

void add_rope(Config& config, const Rope& rope, std::optional<size_t> channels) {
  config.positions = Positions::rotary;
  config.frequencies.push_back(
      rope_frequencies(rope, channels.value_or(config.attention.head_size), config.context));
}

void read_sizes(const JsonObject& settings, Config& config, size_t head_size) {
  config.vocabulary = settings.need<size_t>("vocab_size");
  config.context = settings.need<size_t>("max_position_embeddings");
  config.width = settings.need<size_t>("hidden_size");
  config.ffn_width = settings.need<size_t>("intermediate_size");
  const auto heads = settings.need<size_t>("num_attention_heads");
  set_attention(config, settings.need<size_t>("num_hidden_layers"), heads,
                settings.get("num_key_value_heads", heads), settings.get("head_dim", head_size));
}

size_t rotary_channels(const JsonObject& settings, size_t head_size, double share) {
  // A GGUF file counts them, where config.json gives their share.
  if (const auto count = settings.find<size_t>("rope.dimension_count")) return *count;
  if (const auto rope = rope_settings(settings)) share = rope->get("partial_rotary_factor", share);
  if (!(share > 0 && share <= 1))
    fail("the rotary share of a head is {}, but must be above 0 and at most 1", share);
  return static_cast<size_t>(static_cast<double>(head_size) * share);
}

void read_gated_sizes(const JsonObject& settings, Config& config, size_t head_size, double epsilon) {
  read_sizes(settings, config, head_size);
  config.norm_epsilon = static_cast<float>(settings.get("rms_norm_eps", epsilon));
  config.gated = true;
}

void refuse_partial_rope(const JsonObject& settings) {
  settings.allow_only("partial_rotary_factor", 1);
  if (const auto rope = rope_settings(settings)) rope->allow_only("partial_rotary_factor", 1);
}

std::string class_name(const JsonObject& settings) {
  const auto names = settings.get("architectures", std::vector<std::string>());
  return names.empty() ? "" : names.front();
}

void set_label_count(Config& config, size_t count) {
  if (count > max_labels)
    fail("the model has {} labels, but the limit is {}", with_commas(count), with_commas(max_labels));
  if (count == config.labels.size()) return;
  config.labels.clear();
  for (size_t id = 0; id < count; ++id) config.labels.push_back(fmt::format("LABEL_{}", id));
}

bool read_labels(const JsonObject& settings, Config& config) {
  if (!class_name(settings).ends_with("ForSequenceClassification")) return false;
  config.head = Head::labels;
  const auto names = settings.child("id2label");
  set_label_count(config, names ? names->json().size() : settings.get<size_t>("num_labels", 2));
  if (!names) return true;
  std::map<std::string, std::string> by_id;  // since a JSON object is searched from its start
  for (const auto& [id, name] : names->json().items()) {
    if (name.is_string()) by_id[id] = name.get<std::string>();
  }
  for (size_t id = 0; id < config.labels.size(); ++id) {
    const std::string key = std::to_string(id);
    config.labels[id] = by_id.contains(key) ? by_id[key] : names->need<std::string>(key);
  }
  return true;
}

}  // namespace attn_run
