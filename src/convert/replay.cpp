#include "replay.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace attn_run {
namespace {

// Enough for the products to run at full speed. More would only need more pages.
constexpr size_t rows_per_step = 256;

size_t pages_for(std::span<const TokenId> tokens) { return divide_up(tokens.size(), page_size); }

// Enough for any one text, and for a step of short ones.
std::vector<PageId> pages_for(const Texts& texts) {
  size_t count = 2 * rows_per_step / page_size;
  for (const Text& text : texts) count = std::max(count, pages_for(text.tokens) + pages_for(text.source));
  std::vector<PageId> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  return pages;
}

}  // namespace

Replay::Replay(const Weights& weights, const Compute& compute, Texts texts, Inputs inputs)
    : weights_(weights),
      compute_(compute),
      texts_(std::move(texts)),
      kept_(inputs),
      pages_(pages_for(texts_)),
      decoder_(weights_, compute, pages_.size()) {
  weights_.store = {};
  // The streams are normalized in place, once, so the steps that read them after that must not.
  stream_of(Stack::encoder).final_norm = std::exchange(weights_.source_ends.final_norm, {});
  stream_of(config().last_stack()).final_norm = std::exchange(weights_.ends.final_norm, {});
  make_rows();
}

void Replay::make_rows() {
  Stream& own = stream_of(config().last_stack());
  Stream& sources = stream_of(Stack::encoder);
  const auto end_group = [&] {
    for (Stream& stream : streams_) stream.group_starts.push_back(stream.rows.size());
  };
  size_t group_rows = 0;
  size_t group_pages = 0;
  for (uint32_t index = 0; index < texts_.size(); ++index) {
    const Text& text = texts_[index];
    const size_t rows = std::max(text.tokens.size(), text.source.size());
    const size_t pages = pages_for(text.tokens) + pages_for(text.source);
    if (index > 0 && (group_rows + rows > rows_per_step || group_pages + pages > pages_.size())) {
      end_group();
      group_rows = group_pages = 0;
    }
    const PageId* source_pages = pages_.data() + group_pages;
    const auto length =
        static_cast<uint32_t>((config().has(Stack::decoder) ? text.source : text.tokens).size());
    for (uint32_t i = 0; i < text.source.size(); ++i)
      sources.rows.push_back({index, i, text.source[i], false, source_pages, length});
    for (uint32_t i = 0; i < text.tokens.size(); ++i) {
      own.rows.push_back({index, i, text.tokens[i], false, source_pages + pages_for(text.source), length,
                          source_pages, text.types.empty() ? uint8_t{0} : text.types[i]});
    }
    group_rows += rows;
    group_pages += pages;
  }
  end_group();
  for (Stream& stream : streams_) stream.residual = Dense(stream.rows.size(), padded(config().width));
}

const Layer& Replay::run(size_t layer) {
  const Stack stack = layer < config().encoder_layers() ? Stack::encoder : Stack::decoder;
  const Stream& stream = stream_of(stack);
  layer_ = layer;
  prepare_matrices(stack);
  for (size_t group = 0; group + 1 < stream.group_starts.size(); ++group) {
    if (weights_.layers[layer].cross) run_group(Stack::encoder, group);  // for its keys and values alone
    run_group(stack, group);
  }
  if (stream.final_norm && layer + 1 == config().layers_of(stack).end)
    compute_.kernels->normalize(stream.final_norm, stream.residual, stream.residual);
  return weights_.layers[layer];
}

// A decoder takes a long text in pieces.
void Replay::run_group(Stack stack, size_t group) {
  const Stream& stream = stream_of(stack);
  const size_t end = stream.group_starts[group + 1];
  step_stack_ = stack;
  for (step_start_ = stream.group_starts[group]; step_start_ < end; step_start_ += step_residual_.rows) {
    const size_t count = std::min(end - step_start_, stack == Stack::decoder ? rows_per_step : SIZE_MAX);
    step_residual_ = stream.residual.slice({step_start_, step_start_ + count});
    decoder_.run({.rows = std::span(stream.rows).subspan(step_start_, count),
                  .hook = this,
                  .layers = {layer_, layer_ + 1},
                  .stack = stack});
  }
}

void Replay::run_all(const Progress& progress) {
  for (size_t layer = 0; layer < weights_.layers.size(); ++layer) {
    run(layer);
    progress("Checking", layer + 1, weights_.layers.size());
  }
}

Rows Replay::head_inputs() {
  const Rows states = stream_of(config().last_stack()).residual;
  if (config().transform == Activation::none) return states;
  Matmul matmul(*compute_.kernels, compute_.threads, rows_per_step, states.columns);
  const Dense transformed(rows_per_step, states.columns);
  for (size_t first = 0; first < states.rows; first += rows_per_step) {
    const Rows rows = states.slice({first, std::min(first + rows_per_step, states.rows)});
    const Rows out = transformed.slice({0, rows.rows});
    run_team(compute_.threads, [&](Worker& worker) {
      matmul.run(worker, weights_.transform, rows, out, {.activation = config().transform});
    });
    copy_rows(out, rows);
    if (weights_.transform_norm) compute_.kernels->normalize(weights_.transform_norm, rows, rows);
  }
  return states;
}

ConstRows Replay::logits(std::span<const size_t> tokens) {
  panels_.clear();
  inputs_.clear();
  const Dense chosen(tokens.size(), states().columns);
  for (size_t r = 0; r < tokens.size(); ++r) std::ranges::copy(states()[tokens[r]], chosen[r].begin());
  layer_ = config().layers();
  step_residual_ = chosen;
  const std::vector<Row> rows(tokens.size(), {.wants_logits = true});
  return decoder_.run({rows, this, {layer_, layer_}});
}

// Reads those that are unread, and makes room for the inputs of all. Memory passes from layer to layer.
void Replay::prepare_matrices(Stack stack) {
  std::map<std::string, KeptInputs> earlier = std::exchange(inputs_, {});
  for_each_matrix(weights_.layers[layer_], [&](const std::string& name, Linear& linear, Site site) {
    if (kept_ == Inputs::kept) {
      const size_t tokens = stream_of(site == Site::head_input ? Stack::encoder : stack).rows.size();
      const auto old = earlier.find(name);
      const bool fits = old != earlier.end() && old->second.rows.rows == tokens &&
                        old->second.rows.columns == linear.inputs;
      inputs_.emplace(name,
                      KeptInputs{site, fits ? std::move(old->second.rows) : Dense(tokens, linear.inputs)});
    }
    const auto unread = weights_.unread.find(layer_tensor(layer_, name));
    if (unread == weights_.unread.end()) return;
    const size_t bytes = linear.bytes();
    Buffer& panels = panels_[name];
    if (panels.as().size() != bytes) panels = Buffer(bytes, Buffer::Pages::huge);
    unread->second(panels.as());
    linear.panels = panels.as().data();
  });
}

bool Replay::wants(Site site, size_t layer) const {
  if (site == Site::resid) return layer > config().layers_of(step_stack_).begin;
  return site == Site::final_resid ||
         std::ranges::any_of(inputs_, [&](const auto& named) { return named.second.site == site; });
}

void Replay::visit(Site site, size_t /*layer*/, std::span<const Row> rows, Rows values) {
  const bool runs_layer = config().layers_of(step_stack_).contains(layer_);
  if (site == Site::resid || (site == Site::final_resid && !runs_layer)) {
    copy_rows(step_residual_, values);
  } else if (site == Site::final_resid) {
    copy_rows(values, step_residual_);
  }
  for (const auto& [name, kept] : inputs_) {
    if (kept.site == site) copy_rows(values, kept.rows.slice({step_start_, step_start_ + rows.size()}));
  }
}

}  // namespace attn_run
