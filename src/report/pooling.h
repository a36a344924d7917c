#pragma once

#include <string>
#include <vector>

#include "attn_run/inspect/attention_map.h"
#include "attn_run/report/figure.h"

namespace attn_run {

// How many queries and keys share a cell of a drawing.
struct Pooling {
  size_t queries = 1;
  size_t keys = 1;
};

// The least pooling that fits `map` in `rows` by `columns` cells.
Pooling pooling_to_fit(const AttentionMap& map, size_t rows, size_t columns);

// A grid per matrix. Each cell is the greatest weight that it covers, so that a sharp line survives; a cell
// that is all masked has no value. Weights that top_keys drops count as 0.
std::vector<Grid> pool_attention(const AttentionMap& map, Pooling pooling, size_t threads);

// What a reader must know of how the drawing was reduced, as phrases.
std::vector<std::string> reduction_notes(const AttentionMap& map, Pooling pooling);

}  // namespace attn_run
