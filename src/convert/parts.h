// A model's parts, each of which is either quantized or left exact.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "attn_run/model/hook.h"
#include "attn_run/model/weights.h"

namespace attn_run {

struct LayerMatrix {
  std::string_view name;
  Linear& (*of)(Layer& layer);
  Site input;

  const Linear& in(const Layer& layer) const { return of(const_cast<Layer&>(layer)); }
};

inline constexpr std::array<LayerMatrix, 4> layer_matrices{
    {{"qkv", [](Layer& layer) -> Linear& { return layer.qkv.front(); }, Site::qkv_input},
     {"output", [](Layer& layer) -> Linear& { return layer.output; }, Site::z},
     {"up", [](Layer& layer) -> Linear& { return layer.up; }, Site::up_input},
     {"down", [](Layer& layer) -> Linear& { return layer.down; }, Site::down_input}}};

// A matrix, or a layer's cache of keys and values.
struct Part {
  std::string name;
  size_t layer = 0;  // one past the last for the head and the embedding
  const Linear* matrix = nullptr;
};

using Parts = std::span<const Part>;

// Parts of one kind, such as the FFNs' first matrices, stand together in order of layer.
std::vector<std::vector<Part>> parts_by_kind(const Weights& exact);

// The quantized matrices, by Part::layer. Each store can be replaced by itself, which frees its memory.
using QuantizedLayers = std::vector<TensorStore>;

// The model with the `chosen` parts quantized. Any other that is unread in `exact` stays so.
Weights assemble(const Weights& exact, const QuantizedLayers& quantized, Parts chosen);

// The same model with no matrix unread.
Weights read_whole(const Weights& weights);

}  // namespace attn_run
