#include "attn_run/model/weights.h"

#include <algorithm>
#include <utility>

#include "attn_run/base/error.h"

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

Norm optional_norm(const Weights& weights, const std::string& name, size_t size) {
  const TensorStore& store = weights.store;
  if (!store.has(name + ".weight")) return {};
  return {size, weights.config.norm_epsilon, store.floats(name + ".weight", padded(size)),
          store.has(name + ".bias") ? store.floats(name + ".bias", padded(size)) : nullptr};
}

// Over one head or, if its tensor is longer than that, over all `heads` and their padding. The padding lowers
// the mean square, and the epsilon goes down with it.
Norm head_norm(const Weights& weights, const std::string& name, size_t heads) {
  const size_t size = weights.config.attention.head_size;
  const auto found = weights.store.tensors().find(name + ".weight");
  if (found == weights.store.tensors().end() || found->second.bytes.size() <= padded(size) * sizeof(float))
    return optional_norm(weights, name, size);
  Norm norm = optional_norm(weights, name, heads * padded(size));
  norm.epsilon *= static_cast<float>(size) / static_cast<float>(padded(size));
  return norm;
}

std::optional<StateWeights> state_of(const Weights& weights, size_t layer) {
  const Config& config = weights.config;
  if (config.attention.attends(layer)) return std::nullopt;
  const StateShape& shape = config.state;
  const bool is_delta = config.attention.layers[layer].mixer == Mixer::delta;
  const size_t columns = is_delta ? 2 * shape.key_width() + shape.value_width() : padded(config.width);
  StateWeights state;
  state.taps = {weights.store.floats(layer_tensor(layer, "taps"), shape.taps * columns), shape.taps, columns};
  if (!is_delta) return state;
  state.decay_rates = weights.store.floats(layer_tensor(layer, "decay_rates"), padded(shape.value_heads));
  state.norm = {shape.value_size, config.norm_epsilon,
                weights.store.floats(layer_tensor(layer, "state_norm.weight"), padded(shape.value_size))};
  return state;
}

Layer layer_of(const Weights& weights, size_t index) {
  const Config& config = weights.config;
  const TensorStore& store = weights.store;
  const size_t width = config.width;
  const auto name = [&](std::string_view part) { return layer_tensor(index, part); };
  const auto norm = [&](std::string_view part) { return optional_norm(weights, name(part), width); };
  Layer layer{
      .attention_norm = norm("attention_norm"),
      .qkv = linear_in_parts(store, name("qkv"), width, config.mixer_inputs(index)),
      .q_norm = head_norm(weights, name("q_norm"), config.attention.heads),
      .k_norm = head_norm(weights, name("k_norm"), config.attention.kv_heads),
      .state = state_of(weights, index),
      .output = store.linear(name("output"), config.mixer_outputs(index), width),
      .attention_output_norm = norm("attention_output_norm"),
      .cross = std::nullopt,
      .ffn_norm = norm("ffn_norm"),
      .up = store.linear(name("up"), width, padded(config.ffn_width) * (config.gated ? 2 : 1)),
      .down = store.linear(name("down"), config.ffn_width, width),
      .ffn_output_norm = norm("ffn_output_norm"),
  };
  if (!layer.attention_norm && !layer.attention_output_norm)
    fail("there is no tensor {}.weight", name("attention_norm"));
  if (!layer.ffn_norm && !layer.ffn_output_norm) fail("there is no tensor {}.weight", name("ffn_norm"));
  if (config.is_encoder_decoder() && index >= config.encoder_layers()) {
    layer.cross = {norm("cross_norm"), store.linear(name("cross_q"), width, config.query_width()),
                   store.linear(name("cross_kv"), width, 2 * config.kv_width()),
                   store.linear(name("cross_output"), config.query_width(), width)};
  }
  return layer;
}

// `shared` is its embedding if it has none of its own.
StackEnds stack_ends(const Weights& weights, const std::string& prefix, const Linear& shared) {
  const Config& config = weights.config;
  const bool has_embedding = weights.store.has(prefix + "embedding.panels") || config.head != Head::tokens;
  return {
      has_embedding ? weights.store.linear(prefix + "embedding", config.width, config.vocabulary) : shared,
      config.positions == Positions::learned
          ? weights.store.linear(prefix + "positions", config.width, config.learned_positions())
          : Linear{},
      optional_norm(weights, prefix + "embedding_norm", config.width),
      optional_norm(weights, prefix + "final_norm", config.width)};
}

void set_relative_bias(Config& config, const TensorStore& store, const std::string& prefix, Stack stack) {
  if (config.bias_reach == 0) return;
  const size_t heads = config.attention.heads;
  const size_t distances = 2 * config.bias_reach + 1;
  const auto bias = std::make_shared<const RelativeBias>(
      ConstRows{store.floats(prefix + "relative_bias", padded(heads * distances)), heads, distances},
      config.context);
  for (const size_t layer : config.layers_of(stack).indices()) config.attention.layers[layer].bias = bias;
}

}  // namespace

std::string layer_tensor(size_t layer, std::string_view name) {
  return "layers." + std::to_string(layer) + "." + std::string(name);
}

size_t Layer::bytes() const {
  size_t total = 0;
  for (const Linear* linear : matrices()) total += linear->bytes();
  return total;
}

std::vector<const Linear*> Layer::matrices() const {
  std::vector<const Linear*> all;
  for_each_matrix(*this, [&](const std::string& /*name*/, const Linear& matrix, Site input) {
    if (input != Site::head_input) all.push_back(&matrix);
  });
  return all;
}

Weights::Weights(Config model_config, TensorStore packed)
    : config(std::move(model_config)), store(std::move(packed)) {
  check_config(config);
  if (config.head != Head::none) head = store.linear("head", config.width, config.outputs());
  if (config.transform != Activation::none) transform = store.linear("transform", config.width, config.width);
  transform_norm = optional_norm(*this, "transform_norm", config.width);
  if (config.token_types != 0) types = store.linear("types", config.width, config.token_types);
  ends = stack_ends(*this, "", head);
  set_relative_bias(config, store, "", config.last_stack());
  if (config.is_encoder_decoder()) {
    source_ends = stack_ends(*this, std::string(source_prefix), ends.embedding);
    set_relative_bias(config, store, std::string(source_prefix), Stack::encoder);
  }
  for (size_t index = 0; index < config.layers(); ++index) layers.push_back(layer_of(*this, index));
}

}  // namespace attn_run
