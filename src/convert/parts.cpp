#include "parts.h"

namespace attn_run {

std::vector<std::vector<Part>> parts_by_kind(const Weights& exact) {
  const size_t layers = exact.layers.size();
  std::vector<std::vector<Part>> kinds(1);
  for (size_t layer = 0; layer < layers; ++layer) kinds[0].push_back({layer_tensor(layer, "cache"), layer});
  for (const LayerMatrix& matrix : layer_matrices) {
    std::vector<Part>& kind = kinds.emplace_back();
    for (size_t layer = 0; layer < layers; ++layer)
      kind.push_back({layer_tensor(layer, matrix.name), layer, &matrix.in(exact.layers[layer])});
  }
  kinds.push_back({{"head", layers, &exact.head}});
  if (exact.ends.embedding.panels != exact.head.panels)
    kinds.push_back({{"embedding", layers, &exact.ends.embedding}});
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
