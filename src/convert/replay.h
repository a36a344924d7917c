#pragma once

#include <map>

#include "dense.h"
#include "sample_text.h"

namespace attn_run {

// Takes texts through a model one layer at a time, so that only one layer's activations are in memory.
class Replay final : private Hook {
 public:
  Replay(const Weights& weights, const Compute& compute, Texts texts);

  // Layers run in order, from 0.
  void run(size_t layer);

  // [tokens, inputs] of the matrix that `site` feeds, in the latest layer. The caller may overwrite them.
  Rows inputs(Site site) const { return inputs_.at(site); }

 private:
  bool wants(Site site, size_t layer) const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

  Texts texts_;
  size_t layers_;
  std::vector<PageId> pages_;
  Decoder decoder_;
  size_t layer_ = 0;
  Dense residual_;
  std::map<Site, Dense> inputs_;
};

}  // namespace attn_run
