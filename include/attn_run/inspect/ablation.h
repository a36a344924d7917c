#pragma once

#include "attn_run/inspect/head_set.h"
#include "attn_run/model/hook.h"

namespace attn_run {

// Switches heads off: their z is zero. Their attention weights are still computed, and can be dumped.
class Ablation final : public Hook {
 public:
  Ablation(HeadSet heads, const Config& config)
      : heads_(std::move(heads)), head_width_(config.attention.head_width()) {}

  const HeadSet& heads() const { return heads_; }

  bool wants(Site site, size_t layer) const override { return site == Site::z && !heads_[layer].empty(); }
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  HeadSet heads_;
  size_t head_width_;
};

}  // namespace attn_run
