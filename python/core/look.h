#pragma once

#include <filesystem>

#include "attn_run/inspect/attention_map.h"
#include "background.h"

namespace attn_run::python {

// The attention of one finished sequence. Weights are computed when they are asked for.
struct Look {
  AttentionMap map;
  size_t threads = 1;
  uint64_t max_bytes = 0;
  std::vector<std::filesystem::path> model_files;  // that no dump may replace

  // A dump's JSON without its weights.
  std::string header() const;

  // Floats of [matrices, queries, keys]. Each matrix is an index into map.layers, and one within that
  // layer.
  Chore weigh(std::vector<std::pair<size_t, size_t>> matrices) const;

  // As --dump-attention.
  Chore save(const std::filesystem::path& path) const;
};

}  // namespace attn_run::python
