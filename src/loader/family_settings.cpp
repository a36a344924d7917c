#include "family_settings.h"

#include <cmath>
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

std::string class_name(const JsonObject& settings) {
  const auto names = settings.get("architectures", std::vector<std::string>());
  return names.empty() ? "" : names.front();
}

bool read_labels(const JsonObject& settings, Config& config) {
  if (!class_name(settings).ends_with("ForSequenceClassification")) return false;
  config.head = Head::labels;
  const auto names = settings.child("id2label");
  const size_t count = names ? names->json().size() : settings.get<size_t>("num_labels", 2);
  if (count > max_labels)
    fail("the model has {} labels, but the limit is {}", with_commas(count), with_commas(max_labels));
  for (size_t id = 0; id < count; ++id)
    config.labels.push_back(names ? names->need<std::string>(std::to_string(id))
                                  : fmt::format("LABEL_{}", id));
  return true;
}

}  // namespace attn_run
