#pragma once

#include <functional>

#include "attn_run/base/hash.h"
#include "attn_run/base/input_file.h"
#include "attn_run/report/dump.h"
#include "support/files.h"

namespace attn_run::test {

using WeightAt = std::function<float(size_t layer, size_t matrix, size_t query, size_t key)>;

// Spread over many orders of magnitude, as attention is.
inline float random_weight(size_t layer, size_t matrix, size_t query, size_t key) {
  const float unit = static_cast<float>(random_bits(layer * 100 + matrix, query << 20 | key) >> 40) / 0x1p24f;
  return unit * unit * unit * unit * unit;
}

// Tokens are " t0", " t1", ..., of which the last is generated.
inline AttentionMap make_map(size_t tokens, const std::vector<AttentionMap::Layer>& layers,
                             const WeightAt& weight_at = random_weight) {
  AttentionMap map{.model = "tiny", .precision = "exact", .layers = layers, .queries = {0, tokens}};
  for (size_t i = 0; i < tokens; ++i) {
    map.tokens.push_back(" t" + std::to_string(i));
    map.token_ids.push_back(static_cast<TokenId>(i));
    map.offsets.push_back({map.text.size(), map.text.size() + map.tokens[i].size()});
    map.text += map.tokens[i];
  }
  map.prompt_tokens = tokens - 1;
  map.compute = [=](size_t layer, size_t matrix, Range positions, Rows out) {
    const size_t window = layers[layer].window;
    for (size_t query = positions.begin; query < positions.end; ++query) {
      for (size_t key = 0; key < tokens; ++key) {
        const bool masked = key > query || (window != 0 && query - key >= window);
        out[query - positions.begin][key] = masked ? 0 : weight_at(layer, matrix, query, key);
      }
    }
  };
  return map;
}

inline std::string dumped(const AttentionMap& map, std::string_view name, size_t threads = 2) {
  const TempFolder folder;
  write_dump(map, folder / name, threads);
  return read_bytes(folder / name);
}

}  // namespace attn_run::test
