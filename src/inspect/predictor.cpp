#include "predictor.h"

#include <algorithm>

#include "attn_run/base/math.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/logits.h"
#include "attn_run/model/decoder.h"

namespace attn_run {
namespace {

constexpr size_t listed_candidates = 5;

// A row of logits is large, so only so many are held at once.
constexpr size_t rows_unembedded = 48;

}  // namespace

std::vector<size_t> mask_positions(const Tokenizer& tokenizer, std::span<const TokenId> token_ids) {
  std::vector<size_t> positions;
  for (size_t position = 0; position < token_ids.size(); ++position) {
    if (token_ids[position] == tokenizer.mask_token()) positions.push_back(position);
  }
  return positions;
}

Predictor::Predictor(const Model& model, const Kernels& kernels, const Extent& extent)
    : weights_(model.weights), tokenizer_(model.tokenizer), kernels_(kernels) {
  if (weights_.config.has(Stack::decoder)) {
    for (size_t position = extent.prompt_tokens - 1; position < extent.most_tokens; ++position)
      positions_.push_back(position);
  } else {
    positions_ = mask_positions(tokenizer_, extent.source);
  }
  kept_ = Buffer(positions_.size() * padded(weights_.config.width) * sizeof(float));
}

size_t Predictor::index_of(size_t position) const {
  return static_cast<size_t>(std::ranges::lower_bound(positions_, position) - positions_.begin());
}

void Predictor::visit(Site /*site*/, size_t /*layer*/, std::span<const Row> rows, Rows values) {
  for (size_t r = 0; r < rows.size(); ++r) {
    if (std::ranges::binary_search(positions_, rows[r].position))
      std::ranges::copy(values[r], kept()[index_of(rows[r].position)].begin());
  }
}

std::vector<Prediction> Predictor::predict(std::span<const TokenId> token_ids, Range rows,
                                           size_t threads) const {
  std::vector<Prediction> predictions;
  Decoder decoder(weights_, {threads, &kernels_}, 1);
  const size_t end = index_of(rows.end);
  for (size_t first = index_of(rows.begin); first < end; first += rows_unembedded) {
    const Rows logits = decoder.unembed(kept().slice({first, std::min(first + rows_unembedded, end)}));
    for (size_t r = 0; r < logits.rows; ++r) {
      const size_t position = positions_[first + r];
      const bool chose = weights_.config.has(Stack::decoder) && position + 1 < token_ids.size();
      predictions.push_back(
          read(position, logits[r], chose ? std::optional(token_ids[position + 1]) : std::nullopt));
    }
  }
  return predictions;
}

Prediction Predictor::read(size_t position, std::span<const float> logits,
                           std::optional<TokenId> chosen) const {
  check_logits(kernels_, logits, position);
  std::vector<TokenId> listed = best_tokens(kernels_, logits, listed_candidates);
  if (chosen && std::ranges::count(listed, *chosen) == 0) listed.back() = *chosen;
  const double normalizer = log_normalizer(kernels_, logits);
  Prediction prediction{position};
  for (const TokenId id : listed) {
    prediction.candidates.push_back(
        {show_stray_bytes(tokenizer_.bytes(id)), math::exp(logits[id] - normalizer), id == chosen});
  }
  return prediction;
}

}  // namespace attn_run
