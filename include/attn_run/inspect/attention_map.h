#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/matrix.h"
#include "attn_run/base/token.h"
#include "attn_run/kernels/cache.h"

namespace attn_run {

enum class Merge { mean, max };

// The attention of one sequence: what was selected, and a way to compute any of its rows. The weights are
// never held whole, so a writer asks for them a block at a time.
struct AttentionMap {
  struct Layer {
    size_t number = 0;
    std::vector<size_t> heads;  // the selected query heads, ascending
    size_t window = 0;          // a query sees itself and window - 1 keys before it; 0 is all before it

    Range visible(size_t position) const { return visible_keys(position, window); }
  };

  std::string model;
  std::string precision;

  std::string text;
  std::vector<TokenId> token_ids;
  std::vector<std::string> tokens;  // valid UTF-8, with a stray byte as <0xE2>
  std::vector<Range> offsets;       // bytes of `text`
  size_t prompt_tokens = 0;

  std::vector<Layer> layers;
  Range queries;               // positions
  std::optional<Merge> merge;  // if set, each layer has one matrix, merged from its heads
  size_t top_keys = 0;         // if not 0, writers keep only this many keys of each row

  // Fills `out`, [positions.size(), tokens], for matrix `matrix` of layers[layer]. Masked cells are 0.
  // `positions` lies within `queries`. Safe to call from several threads; blocks of 6 n rows are fastest.
  std::function<void(size_t layer, size_t matrix, Range positions, Rows out)> compute;

  size_t matrices(size_t layer) const { return merge ? 1 : layers[layer].heads.size(); }
};

}  // namespace attn_run
