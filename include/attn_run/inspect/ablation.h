// Ablation: the output of some heads and FFNs becomes zero, or its mean over a set of texts.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "attn_run/base/progress.h"
#include "attn_run/generate/runner.h"
#include "attn_run/inspect/attention_kind.h"
#include "attn_run/inspect/head_set.h"

namespace attn_run {

// The z and the FFN output of each layer of a stack, averaged over every token of some texts.
struct MeanOutputs {
  std::map<std::pair<Site, size_t>, std::vector<float>> rows;  // by site and layer, padded as a hook's are
  uint64_t texts_hash = 0;
};

// The layers must be those of a stack that reads a text by itself: not an encoder-decoder's decoder.
MeanOutputs measure_means(const Weights& weights, Range layers, std::span<const std::vector<TokenId>> texts,
                          const RunnerOptions& options, const Progress& progress = no_progress);

// A head that is off still has its attention weights, which can be dumped. Any thread may use it.
class Ablation final : public Hook {
 public:
  // Zeroes these heads of self-attention.
  Ablation(HeadSet heads, const Config& config);
  // From text such as "5.1,7.*,3.mlp", whose layers count within the stack of `kind`.
  Ablation(std::string_view parts, const Config& config, AttentionKind kind);

  // Each part, in order: "5.1,7.0,7.1,3.mlp".
  std::string names() const;

  std::shared_ptr<const MeanOutputs> means;  // in place of zeros, if there are any

  bool wants(Site site, size_t layer) const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  HeadSet heads_;
  std::vector<bool> ffns_;  // by layer
  size_t head_width_;
  Site head_site_ = Site::z;
  size_t first_layer_ = 0;  // of the stack
};

}  // namespace attn_run
