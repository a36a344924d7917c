#include "parts.h"

namespace attn_run {

std::vector<std::vector<Part>> parts_by_kind(const Weights& exact) {
  const size_t layers = exact.layers.size();
  std::vector<std::vector<Part>> kinds(1);
  for (size_t layer = 0; layer < layers; ++layer) {
    if (exact.config.attention.attends(layer)) kinds[0].push_back({layer_tensor(layer, "cache"), layer});
  }
  std::map<std::string, size_t> kind_numbers;
  for (size_t layer = 0; layer < layers; ++layer) {
    for_each_matrix(exact.layers[layer], [&](const std::string& name, const Linear& matrix, Site /*input*/) {
      const auto [kind, is_new] = kind_numbers.emplace(name, kinds.size());
      if (is_new) kinds.emplace_back();
      kinds[kind->second].push_back({layer_tensor(layer, name), layer, &matrix});
    });
  }
  if (exact.config.head == Head::tokens) kinds.push_back({{"head", layers, &exact.head}});
  const auto add_if_stored = [&](const std::string& name, const Linear& embedding) {
    if (exact.store.has(name + ".panels")) kinds.push_back({{name, layers, &embedding}});
  };
  add_if_stored("embedding", exact.ends.embedding);
  add_if_stored(std::string(source_prefix) + "embedding", exact.source_ends.embedding);
  return kinds;
}

Weights assemble(const Weights& exact, const QuantizedLayers& quantized, Parts chosen) {
  Config config = exact.config;
  Tensors tensors = exact.store.tensors();
  for (const Part& part : chosen) {
    if (part.matrix == nullptr) config.attention.layers[part.layer].int8 = true;
    const std::string prefix = part.name + ".";
    for (const auto& [name, tensor] : quantized[part.layer].tensors()) {
      if (name.starts_with(prefix)) tensors[name] = tensor;
    }
  }
  const auto owners = std::make_shared<std::vector<TensorStore>>(quantized);
  owners->push_back(exact.store);
  Weights weights(config, TensorStore(std::move(tensors), owners));
  weights.unread = exact.unread;
  for (const Part& part : chosen) weights.unread.erase(part.name);
  return weights;
}

Weights read_whole(const Weights& weights) {
  TensorStore store = weights.store;
  for (const auto& [name, read] : weights.unread) {
    const Tensor& panels = weights.store.tensors().at(name + ".panels");
    read(store.add<std::byte>(name + ".panels", panels.type, panels.shape));
  }
  return {weights.config, std::move(store)};
}

}  // namespace attn_run
