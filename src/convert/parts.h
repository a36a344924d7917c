// A model's parts, each of which is either quantized or left exact.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attn_run/model/hook.h"
#include "attn_run/model/weights.h"

namespace attn_run {

// A matrix, or a layer's cache of keys and values.
struct Part {
  std::string name;
  size_t layer = 0;
  const Linear* matrix = nullptr;
  std::optional<Site> input;  // that the matrix multiplies; an embedding has none
};

using Parts = std::span<const Part>;

// Parts of one kind, such as the FFNs' first matrices, stand together in order of layer.
std::vector<std::vector<Part>> parts_by_kind(const Weights& exact);

// The model with the `chosen` parts quantized. `quantized` holds their matrices.
Weights assemble(const Weights& exact, const TensorStore& quantized, Parts chosen);

}  // namespace attn_run
