#include "replay.h"

#include <algorithm>
#include <numeric>

namespace attn_run {
namespace {

// The most that one step can touch.
size_t texts_per_step(Texts texts) { return divide_up(Decoder::max_rows, texts.columns) + 1; }
size_t pages_per_text(Texts texts) { return divide_up(texts.columns, page_size); }

}  // namespace

Replay::Replay(const Weights& weights, const Compute& compute, Texts texts)
    : texts_(texts),
      layers_(weights.config.layers()),
      pages_(texts_per_step(texts) * pages_per_text(texts)),
      decoder_(weights, compute, pages_.size()),
      residual_(texts.rows * texts.columns, padded(weights.config.width)) {
  std::iota(pages_.begin(), pages_.end(), 0);
  for (const Site site : {Site::qkv_input, Site::up_input, Site::head_input}) {
    inputs_.try_emplace(site, residual_.rows, residual_.columns);
  }
  inputs_.try_emplace(Site::z, residual_.rows, weights.config.query_width());
  inputs_.try_emplace(Site::down_input, residual_.rows, padded(weights.config.ffn_width));
}

void Replay::run(size_t layer) {
  layer_ = layer;
  std::vector<Row> rows;
  for (size_t index = 0; index < residual_.rows; ++index) {
    const size_t text = index / texts_.columns;
    const size_t position = index % texts_.columns;
    rows.push_back({static_cast<uint32_t>(text), static_cast<uint32_t>(position), texts_[text][position],
                    layer + 1 == layers_, &pages_[text % texts_per_step(texts_) * pages_per_text(texts_)]});
    if (rows.size() < Decoder::max_rows && index + 1 < residual_.rows) continue;
    // This layer's result shows at the start of the next.
    decoder_.run({rows, this, {layer, layer + 2}});
    rows.clear();
  }
}

bool Replay::wants(Site site, size_t layer) const {
  return site == Site::resid ? layer > 0 : layer == layer_ && inputs_.contains(site);
}

void Replay::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  const Rows kept = site == Site::resid ? residual_ : inputs_.at(site);
  for (size_t r = 0; r < rows.size(); ++r) {
    const std::span<float> saved = kept[rows[r].sequence * texts_.columns + rows[r].position];
    const bool restores = site == Site::resid && layer == layer_;
    std::ranges::copy(restores ? saved : values[r], (restores ? values[r] : saved).begin());
  }
}

}  // namespace attn_run
