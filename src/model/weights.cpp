#include "attn_run/model/weights.h"

namespace attn_run {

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
    layers.push_back({
        .attention_norm = norm(name("attention_norm"), width),
        .qkv = store.linear(name("qkv"), width, config.query_width() + 2 * config.kv_width()),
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
