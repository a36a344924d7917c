#include "attn_run/inspect/recorder.h"

#include <algorithm>
#include <limits>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "predictor.h"
#include "recording.h"

namespace attn_run {
namespace {

// A model that writes no text has its answer in rows that are known from the start.
Range deciding_rows(const Model& model, const Extent& extent) {
  const Config& config = model.config();
  const size_t tokens = config.has(Stack::decoder) ? extent.prompt_tokens : extent.source.size();
  if (config.head == Head::none) return {0, tokens};
  if (config.head == Head::labels)
    return config.has(Stack::decoder) ? Range{tokens - 1, tokens} : Range{0, 1};
  const std::vector<size_t> masks = mask_positions(model.tokenizer, extent.source);
  if (masks.empty()) fail_usage("`queries` answer means the rows of the masks, but the text has none");
  return {masks.front(), masks.back() + 1};
}

Selection with_rows_settled(Selection selection, const Model& model, const Extent& extent) {
  const Config& config = model.config();
  const AttentionKind kind = choose_kind(config, selection.kind);
  selection.kind = kind;
  if (selection.queries.kind != Queries::Kind::answer) return selection;
  if (config.is_encoder_decoder() && kind == AttentionKind::encoder)
    fail_usage("`queries` answer means rows of the decoder, so it cannot go with `stack` encoder");
  if (!config.has(Stack::decoder) || config.head != Head::tokens)
    selection.queries = {Queries::Kind::range, deciding_rows(model, extent)};
  return selection;
}

// The same heads in another kind of attention, as far as it has their layers. Rows that were picked on one
// side say nothing of the other.
Selection carried_over(const Selection& selection, const Config& config, AttentionKind kind) {
  const Range from = layers_of(config, choose_kind(config, selection.kind));
  const Range to = layers_of(config, kind);
  const auto is_empty = [](const std::vector<size_t>& heads) { return heads.empty(); };
  const bool every_layer =
      std::ranges::none_of(std::span(selection.heads).subspan(from.begin, from.size()), is_empty);
  Selection other = selection;
  other.kind = kind;
  other.heads.assign(config.layers(), {});
  for (size_t layer = 0; layer < (every_layer ? to.size() : std::min(from.size(), to.size())); ++layer)
    other.heads[to.begin + layer] = selection.heads[from.begin + std::min(layer, from.size() - 1)];
  if (from.begin != to.begin) other.queries = {};
  if (std::ranges::all_of(other.heads, is_empty)) other.heads.clear();
  return other;
}

}  // namespace

Queries Queries::parse(std::string_view text) {
  if (text == "all") return {Kind::all};
  if (text == "last") return {Kind::last};
  if (text == "generated") return {Kind::generated};
  if (text == "answer") return {Kind::answer};
  if (const auto range = parse_range(text, std::numeric_limits<size_t>::max())) return {Kind::range, *range};
  fail_usage("expected all, answer, last, generated, or positions such as 10-20, but found '{}'",
             printable(text));
}

Range Queries::in(size_t prompt_tokens, size_t tokens) const {
  switch (kind) {
    case Kind::last: return {tokens - 1, tokens};
    case Kind::generated: return {prompt_tokens, tokens};
    case Kind::answer: return {prompt_tokens - 1, tokens - 1};
    case Kind::range: return {std::min(range.begin, tokens), std::min(range.end, tokens)};
    default: return {0, tokens};
  }
}

Extent Extent::of_answer(const Plan& plan) {
  if (!plan.model->config().has(Stack::decoder)) return {.source = plan.prompt.ids};
  return {plan.start().size(), plan.most_tokens(), plan.source()};
}

Extent Extent::of_text(const Config& config, std::vector<TokenId> text) {
  return config.has(Stack::encoder) ? Extent{.source = std::move(text)} : Extent{text.size(), text.size()};
}

Recorder::Recorder(const Model& model, const Kernels& kernels, const Selection& selection,
                   const Extent& extent)
    : cache_bytes_((divide_up(extent.most_tokens, page_size) + divide_up(extent.source.size(), page_size)) *
                   model.config().attention.page_bytes()) {
  const Config& config = model.config();
  const Selection settled = with_rows_settled(selection, model, extent);
  recordings_.push_back(std::make_shared<Recording>(model, kernels, settled, extent));
  if (!selection.for_viewer) return;
  if (config.head == Head::tokens) predictor_ = std::make_shared<Predictor>(model, kernels, extent);
  for (const auto kind : {AttentionKind::encoder, AttentionKind::decoder, AttentionKind::cross}) {
    if (!config.is_encoder_decoder() || kind == settled.kind) continue;
    const Selection other = carried_over(settled, config, kind);
    if (!other.heads.empty())
      recordings_.push_back(std::make_shared<Recording>(model, kernels, other, extent));
  }
}

AttentionMap Recorder::outline() const {
  AttentionMap whole = recordings_.front()->outline();
  for (const auto& other : std::span(recordings_).subspan(1)) whole.other_kinds.push_back(other->outline());
  return whole;
}

size_t Recorder::most_tokens() const { return recordings_.front()->most_tokens(); }

size_t Recorder::most_bytes() const {
  size_t bytes = cache_bytes_ + (predictor_ ? predictor_->bytes() : 0);
  for (const auto& recording : recordings_) bytes += recording->bytes();
  return bytes;
}

AttentionMap Recorder::map(std::span<const TokenId> token_ids) const {
  const auto map_of = [&](const Recording& recording) {
    AttentionMap one = recording.map(token_ids);
    if (!predictor_ || !predictor_->follows(one.kind)) return one;
    one.predict = [predictor = predictor_, ids = one.token_ids, rows = one.queries](size_t threads) {
      return predictor->predict(ids, rows, threads);
    };
    return one;
  };
  AttentionMap whole = map_of(*recordings_.front());
  for (const auto& other : std::span(recordings_).subspan(1)) whole.other_kinds.push_back(map_of(*other));
  return whole;
}

bool Recorder::wants(Site site, size_t layer) const {
  return (predictor_ && predictor_->wants(site, layer)) ||
         std::ranges::any_of(recordings_,
                             [&](const auto& recording) { return recording->wants(site, layer); });
}

bool Recorder::wants_every_row() const {
  return predictor_ || std::ranges::any_of(recordings_, &Recording::wants_every_row);
}

void Recorder::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  if (predictor_ && predictor_->wants(site, layer)) predictor_->visit(site, layer, rows, values);
  for (const auto& recording : recordings_) {
    if (recording->wants(site, layer)) recording->visit(site, layer, rows, values);
  }
}

}  // namespace attn_run
