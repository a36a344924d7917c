#include "attn_run/model/weights.h"

#include <algorithm>
#include <utility>

namespace attn_run {
namespace {

// NAME, and NAME_1 and so on for as long as the store has them. The last has the outputs that are left.
std::vector<Linear> linear_in_parts(const TensorStore& store, const std::string& name, size_t inputs,
                                    size_t outputs) {
  std::vector<Linear> parts;
  for (std::string part = name; outputs > 0; outputs -= parts.back().outputs) {
    const std::string next = name + "_" + std::to_string(parts.size() + 1);
    const bool is_last = !store.has(next + ".bias") || !store.has(part + ".bias");
    const size_t count = is_last ? outputs : store.tensors().at(part + ".bias").bytes.size() / sizeof(float);
    parts.push_back(store.linear(std::exchange(part, next), inputs, std::min(count, outputs)));
  }
  return parts;
}

}  // namespace

std::string layer_tensor(size_t layer, std::string_view name) {
  return "layers." + std::to_string(layer) + "." + std::string(name);
}

Weights::Weights(Config model_config, TensorStore packed)
    : config(std::move(model_config)), store(std::move(packed)) {
  check_config(config);
  const size_t width = config.width;
  const auto norm = [&](const std::string& name, size_t size) {
    return Norm{size, config.norm_epsilon, store.floats(name + ".weight", padded(size)),
                store.has(name + ".bias") ? store.floats(name + ".bias", padded(size)) : nullptr};
  };
  const auto optional_norm = [&](const std::string& name, size_t size) {
    return store.has(name + ".weight") ? norm(name, size) : Norm{};
  };

  head = store.linear("head", width, config.vocabulary);
  embedding = store.has("embedding.panels") ? store.linear("embedding", width, config.vocabulary) : head;
  if (config.positions == Positions::learned) positions = store.linear("positions", width, config.context);
  final_norm = optional_norm("final_norm", width);
  for (size_t index = 0; index < config.layers(); ++index) {
    const auto name = [&](std::string_view part) { return layer_tensor(index, part); };
    const std::vector<Linear> qkv =
        linear_in_parts(store, name("qkv"), width, config.query_width() + 2 * config.kv_width());
    layers.push_back({
        .attention_norm = norm(name("attention_norm"), width),
        .qkv = qkv.front(),
        .more_qkv = {qkv.begin() + 1, qkv.end()},
        .q_norm = optional_norm(name("q_norm"), config.attention.head_size),
        .k_norm = optional_norm(name("k_norm"), config.attention.head_size),
        .output = store.linear(name("output"), config.query_width(), width),
        .attention_output_norm = optional_norm(name("attention_output_norm"), width),
        .ffn_norm = norm(name("ffn_norm"), width),
        .up = store.linear(name("up"), width, padded(config.ffn_width) * (config.gated ? 2 : 1)),
        .down = store.linear(name("down"), config.ffn_width, width),
        .ffn_output_norm = optional_norm(name("ffn_output_norm"), width),
    });
  }
}

}  // namespace attn_run
