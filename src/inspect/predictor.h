#pragma once

#include <vector>

#include "attn_run/inspect/recorder.h"

namespace attn_run {

std::vector<size_t> mask_positions(const Tokenizer& tokenizer, std::span<const TokenId> token_ids);

// Keeps the last residual stream of the rows that predict a token: a decoder's from the prompt's last on, and
// an encoder's masks. Their logits are computed again when a viewer asks, so that it makes no difference how
// the output was found: by sampling, by beams, as a choice, or forced by a schema.
class Predictor final : public Hook {
 public:
  Predictor(const Model& model, const Kernels& kernels, const Extent& extent);

  size_t bytes() const { return kept_.as().size(); }

  // Whether its rows are those of that kind's queries.
  bool follows(AttentionKind kind) const {
    return (kind == AttentionKind::encoder) != weights_.config.has(Stack::decoder);
  }

  // For those of its rows that lie in `rows`, once `token_ids` have run.
  std::vector<Prediction> predict(std::span<const TokenId> token_ids, Range rows, size_t threads) const;

  bool wants(Site site, size_t layer) const override {
    return site == Site::final_resid && layer + 1 == weights_.config.layers();
  }
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  Rows kept() const { return {kept_.as<float>().data(), positions_.size(), padded(weights_.config.width)}; }
  // How many of its positions lie before this one.
  size_t index_of(size_t position) const;
  Prediction read(size_t position, std::span<const float> logits, std::optional<TokenId> chosen) const;

  Weights weights_;
  Tokenizer tokenizer_;
  const Kernels& kernels_;
  std::vector<size_t> positions_;  // ascending
  Buffer kept_;                    // [positions, padded width]
};

}  // namespace attn_run
