#include "parts.h"

namespace attn_run {

std::vector<std::vector<Part>> parts_by_kind(const Weights& exact) {
  std::vector<std::vector<Part>> kinds(5);
  for (size_t index = 0; index < exact.layers.size(); ++index) {
    const Layer& layer = exact.layers[index];
    kinds[0].push_back({layer_tensor(index, "cache"), index});
    kinds[1].push_back({layer_tensor(index, "qkv"), index, &layer.qkv, Site::qkv_input});
    kinds[2].push_back({layer_tensor(index, "output"), index, &layer.output, Site::z});
    kinds[3].push_back({layer_tensor(index, "up"), index, &layer.up, Site::up_input});
    kinds[4].push_back({layer_tensor(index, "down"), index, &layer.down, Site::down_input});
  }
  kinds.push_back({{"head", exact.layers.size() - 1, &exact.head, Site::head_input}});
  if (exact.embedding.panels != exact.head.panels) kinds.push_back({{"embedding", 0, &exact.embedding}});
  return kinds;
}

Weights assemble(const Weights& exact, const TensorStore& quantized, Parts chosen) {
  Config config = exact.config;
  Tensors tensors = exact.store.tensors();
  for (const Part& part : chosen) {
    if (part.matrix == nullptr) config.attention.layers[part.layer].int8 = true;
    const std::string prefix = part.name + ".";
    for (auto tensor = quantized.tensors().lower_bound(prefix);
         tensor != quantized.tensors().end() && tensor->first.starts_with(prefix); ++tensor) {
      tensors[tensor->first] = tensor->second;
    }
  }
  const auto owners = std::make_shared<std::array<TensorStore, 2>>(std::array{exact.store, quantized});
  return {config, TensorStore(std::move(tensors), owners)};
}

}  // namespace attn_run
