#include "replay.h"

#include <algorithm>
#include <utility>

#include "parts.h"

namespace attn_run {
namespace {

// Enough for the products to run at full speed. More would only need more pages.
constexpr size_t rows_per_step = 256;

// A step has whole texts, or a piece of one.
size_t texts_per_step(Texts texts) { return std::max<size_t>(rows_per_step / texts.columns, 1); }

}  // namespace

Replay::Replay(const Weights& weights, const Compute& compute, Texts texts, Inputs inputs)
    : weights_(weights),
      // With no final norm, the head's input is the residual stream that the step's last layer left.
      final_norm_(std::exchange(weights_.ends.final_norm, {})),
      kernels_(*compute.kernels),
      texts_(texts),
      pages_(texts_per_step(texts), texts.columns),
      decoder_(weights_, compute, pages_.total_pages()),
      residual_(texts.rows * texts.columns, padded(weights.config.width)) {
  weights_.store = {};
  if (inputs == Inputs::dropped) return;
  for (const LayerMatrix& matrix : layer_matrices)
    inputs_.try_emplace(matrix.input, tokens(), matrix.in(weights.layers.front()).inputs);
}

const Layer& Replay::run(size_t layer) {
  layer_ = layer;
  read_matrices();
  constexpr std::array<TokenId, 1> one_logit{0};  // the fewest that a step can give
  const size_t together = pages_.sequences() * texts_.columns;
  for (size_t first = 0; first < tokens();) {
    const size_t end = std::min({first + rows_per_step, round_up(first + 1, together), tokens()});
    decoder_.run({rows_of({first, end}), this, {layer, layer + 1}, one_logit});
    first = end;
  }
  if (final_norm_ && layer + 1 == weights_.layers.size()) {
    for (size_t r = 0; r < tokens(); ++r)
      kernels_.normalize(final_norm_, residual_[r].data(), residual_[r].data());
  }
  return weights_.layers[layer];
}

void Replay::run_all(const Progress& progress) {
  for (size_t layer = 0; layer < weights_.layers.size(); ++layer) {
    run(layer);
    progress("Checking", layer + 1, weights_.layers.size());
  }
}

ConstRows Replay::logits(Range tokens) {
  layer_ = weights_.layers.size();
  panels_.clear();
  return decoder_.run({rows_of(tokens), this, {layer_, layer_}});
}

void Replay::read_matrices() {
  for (const LayerMatrix& matrix : layer_matrices) {
    const auto unread = weights_.unread.find(layer_tensor(layer_, matrix.name));
    if (unread == weights_.unread.end()) continue;
    Linear& linear = matrix.of(weights_.layers[layer_]);
    const size_t bytes = linear.outputs / panel_width * panel_bytes(linear.format, linear.inputs);
    Buffer& panels = panels_[matrix.input];
    if (panels.as().size() != bytes) panels = Buffer(bytes, Buffer::Pages::huge);
    unread->second(panels.as());
    linear.panels = panels.as().data();
  }
}

std::vector<Row> Replay::rows_of(Range tokens) const {
  std::vector<Row> rows;
  for (const size_t index : tokens.indices()) {
    const size_t text = index / texts_.columns;
    const size_t position = index % texts_.columns;
    rows.push_back({static_cast<uint32_t>(text), static_cast<uint32_t>(position), texts_[text][position],
                    true, pages_.of(text % pages_.sequences())});
  }
  return rows;
}

bool Replay::wants(Site site, size_t layer) const {
  return site == Site::resid ? layer > 0 : site == Site::head_input || inputs_.contains(site);
}

void Replay::visit(Site site, size_t /*layer*/, std::span<const Row> rows, Rows values) {
  const size_t first = rows.front().sequence * texts_.columns + rows.front().position;
  const Rows kept =
      (inputs_.contains(site) ? inputs_.at(site) : residual_).slice({first, first + rows.size()});
  if (site == Site::resid || layer_ == weights_.layers.size()) {
    copy_rows(kept, values);
  } else {
    copy_rows(values, kept);
  }
}

}  // namespace attn_run
