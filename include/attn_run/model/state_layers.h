#pragma once

#include <vector>

#include "attn_run/model/weights.h"

namespace attn_run {

// The mixers that carry a state from token to token, in place of attention over a cache.
//
// A state cannot be cut back as keys can. So each recent page has one: that after the last token on it. A
// sequence's rows must come in order, from position 0 or from where the state of one of its pages stands.
class StateLayers {
 public:
  StateLayers(const Config& config, const Kernels& kernels, size_t pages);

  // What a page takes, over all layers.
  static size_t page_bytes(const Config& config);

  // From a layer's first projection, which it overwrites, to the input of its second. A worker calls it once
  // its own share of the rows is ready, and on return all of `out` is.
  void mix(Worker& worker, size_t layer, const StateWeights& weights, std::span<const Row> rows, Rows in,
           Rows out) const;

  void copy_page(PageId from, PageId to);

 private:
  float* state_for(size_t layer, size_t slice, const Row& row) const;
  void convolve(const StateWeights& weights, size_t slice, float* state, Rows in, Rows out) const;
  void apply_delta_rule(const StateWeights& weights, size_t key_head, float* state, Rows in, Rows out) const;

  const Config& config_;
  const Kernels& kernels_;
  std::vector<size_t> offsets_;  // of each layer in a page, in floats, and then the page's size
  Buffer pages_;
  std::vector<float> unit_gains_;  // [2][padded key size]: RMSNorm's weights for q, and for k
};

}  // namespace attn_run
