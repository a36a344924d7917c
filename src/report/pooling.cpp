#include "pooling.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "attn_run/inspect/attention_blocks.h"
#include "attn_run/inspect/top_keys.h"

namespace attn_run {
namespace {

// Also replaces Grid::no_value.
void raise(float& cell, float weight) { cell = cell > weight ? cell : weight; }

float greatest(std::span<const float> weights) {
  constexpr size_t lanes = 8;
  std::array<float, lanes> best{};
  for (; weights.size() >= lanes; weights = weights.subspan(lanes)) {
    for (size_t i = 0; i < lanes; ++i) raise(best[i], weights[i]);
  }
  for (const float weight : weights) raise(best[0], weight);
  return std::ranges::max(best);
}

// A block's rows with their keys pooled.
struct PooledRows {
  Grid grid;
  TopKeys top;

  void fill(const AttentionMap& map, const AttentionBlock& block, ConstRows weights, size_t step) {
    grid = {weights.rows, divide_up(weights.columns, step)};
    for (size_t row = 0; row < weights.rows; ++row) {
      const Range visible = map.layers[block.layer].visible(block.positions.begin + row);
      for (size_t column = visible.begin / step; column * step < visible.end; ++column) {
        const size_t count = std::min(step, visible.end - column * step);
        grid.at(row, column) = map.top_keys ? 0 : greatest(weights[row].subspan(column * step, count));
      }
      if (!map.top_keys) continue;
      for (const KeyWeight kept : top.find(weights[row], visible, map.top_keys)) {
        raise(grid.at(row, kept.key / step), kept.weight);
      }
    }
  }
};

}  // namespace

Pooling pooling_to_fit(const AttentionMap& map, size_t rows, size_t columns) {
  return {std::max<size_t>(1, divide_up(map.queries.size(), rows)),
          std::max<size_t>(1, divide_up(map.keys(), columns))};
}

std::vector<Grid> pool_attention(const AttentionMap& map, Pooling pooling, size_t threads) {
  const Grid blank{divide_up(map.queries.size(), pooling.queries), divide_up(map.keys(), pooling.keys)};
  std::vector<Grid> grids(count_matrices(map), blank);
  stream_blocks<PooledRows>(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, PooledRows& part) {
        part.fill(map, block, rows, pooling.keys);
      },
      [&](const AttentionBlock& block, const PooledRows& part) {
        for (size_t row = 0; row < part.grid.rows; ++row) {
          const size_t pooled_row = (block.positions.begin + row - map.queries.begin) / pooling.queries;
          for (size_t column = 0; column < blank.columns; ++column) {
            const float weight = part.grid.at(row, column);
            if (!std::isnan(weight)) raise(grids[block.index].at(pooled_row, column), weight);
          }
        }
      });
  return grids;
}

std::vector<std::string> reduction_notes(const AttentionMap& map, Pooling pooling) {
  std::vector<std::string> notes;
  if (pooling.queries * pooling.keys > 1) {
    notes.push_back(fmt::format("max-pooled over {} x {} cells", pooling.queries, pooling.keys));
  }
  if (map.top_keys) notes.push_back(fmt::format("top {} of each row's keys", map.top_keys));
  return notes;
}

}  // namespace attn_run
