// A model's parts, each of which is either quantized or left exact.
#pragma once

#include <string>
#include <vector>

#include "attn_run/model/weights.h"

namespace attn_run {

// A matrix, or a layer's cache of keys and values.
struct Part {
  std::string name;
  size_t layer = 0;  // one past the last for the head and the embedding
  const Linear* matrix = nullptr;
};

using Parts = std::span<const Part>;

// A classifier's head, a transform, and the tables of positions and types are no parts: they cost little
// time, and stay exact. Parts of one kind, such as the FFNs' first matrices, stand together in order of
// layer.
std::vector<std::vector<Part>> parts_by_kind(const Weights& exact);

// The quantized matrices, by Part::layer. Each store can be replaced by itself, which frees its memory.
using QuantizedLayers = std::vector<TensorStore>;

// The model with the `chosen` parts quantized. Any other that is unread in `exact` stays so.
Weights assemble(const Weights& exact, const QuantizedLayers& quantized, Parts chosen);

// The same model with no matrix unread.
Weights read_whole(const Weights& weights);

}  // namespace attn_run
