#include "recording.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/runner.h"

namespace attn_run {
namespace {

void set_query_axis(AttentionMap& map, std::span<const TokenId> token_ids, const Tokenizer& tokenizer) {
  Transcript transcript = tokenizer.transcribe(token_ids);
  map.text = std::move(transcript.text);
  map.token_ids.assign(token_ids.begin(), token_ids.end());
  map.tokens = std::move(transcript.tokens);
  map.offsets = std::move(transcript.offsets);
}

}  // namespace

Recording::Recording(const Model& model, const Kernels& kernels, Selection selection, const Extent& extent)
    : tokenizer_(model.tokenizer),
      shape_(model.config().attention),
      kernels_(kernels),
      selection_(std::move(selection)),
      outline_{.model = show_stray_bytes(model.name),
               .precision = model.precision,
               .kind = choose_kind(model.config(), selection_.kind),
               .has_encoder = model.config().has(Stack::encoder),
               .prompt_tokens = extent.prompt_tokens,
               .merge = selection_.merge,
               .top_keys = selection_.top_keys},
      first_layer_(layers_of(model.config(), outline_.kind).begin),
      most_tokens_(extent.most_tokens),
      kept_(selection_.heads.size()) {
  if (outline_.kind != AttentionKind::decoder) describe_source(extent.source);
  outline_.names_choices = is_cross() || selection_.queries.kind == Queries::Kind::answer;
  kept_positions_ = outline_.queries = selection_.queries.in(outline_.prompt_tokens, most_tokens_);
  slots_ = kept_positions_.size();
  if (slots_ == 0) {
    fail_usage("`queries` selects no row: the text has at most {} tokens, {} of them generated",
               with_commas(most_tokens_), with_commas(most_tokens_ - outline_.prompt_tokens));
  }
  if (selection_.queries.kind == Queries::Kind::last) {
    // The end is not known yet, but lies among the latest rows: only a refused draft can follow it.
    kept_positions_.begin = outline_.prompt_tokens - 1;
    slots_ = std::min(kept_positions_.size(), Runner::max_guesses + 1);
  }
  for (size_t layer = 0; layer < kept_.size(); ++layer) {
    if (!selection_.heads[layer].empty()) keep_layer(layer);
  }
}

void Recording::describe_source(const std::vector<TokenId>& source) {
  source_length_ = source.size();
  outline_.sinks.clear();
  for (size_t position = 0; position < source.size(); ++position) {
    const TokenId id = source[position];
    if (std::ranges::count(tokenizer_.prefix(), id) + std::ranges::count(tokenizer_.suffix(), id) > 0)
      outline_.sinks.push_back(position);
  }
  if (is_cross()) {
    outline_.source = {source, tokenizer_.transcribe(source)};
  } else {
    set_query_axis(outline_, source, tokenizer_);
    outline_.prompt_tokens = most_tokens_ = source.size();
  }
}

void Recording::keep_layer(size_t layer) {
  const std::vector<size_t>& heads = selection_.heads[layer];
  const size_t window = source_length_ != 0 ? 0 : shape_.layers[layer].window;
  outline_.layers.push_back({layer - first_layer_, heads, window, source_length_});
  Kept& kept = kept_[layer];
  for (const size_t head : heads) {
    if (std::ranges::count(kept.kv_heads, shape_.kv_head_of(head)) == 0)
      kept.kv_heads.push_back(shape_.kv_head_of(head));
  }
  kept.keys = Buffer(divide_up(keys_before(kept_positions_.end), page_size) * kept.kv_heads.size() *
                     shape_.cache_format(layer).key_bytes());
  kept.queries = Buffer(slots_ * heads.size() * shape_.head_width() * sizeof(float));
}

size_t Recording::bytes() const {
  size_t total = 0;
  for (const Kept& kept : kept_) total += kept.keys.as().size() + kept.queries.as().size();
  return total;
}

bool Recording::wants(Site site, size_t layer) const {
  return (site == query_site() || site == key_site()) && !selection_.heads[layer].empty();
}

void Recording::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  const size_t width = shape_.head_width();
  const bool of_keys = site == key_site();
  const Range wanted = of_keys ? Range{0, keys_before(kept_positions_.end)} : kept_positions_;
  const std::vector<size_t>& heads = of_keys ? kept_[layer].kv_heads : selection_.heads[layer];
  for (size_t index = 0; index < heads.size(); ++index) {
    for (size_t r = 0; r < rows.size(); ++r) {
      if (!wanted.contains(rows[r].position)) continue;
      const float* head = &values[r][heads[index] * width];
      if (of_keys) {
        kernels_.store(keys(layer, heads[index]), rows[r].position, {head, 1, width}, {});
      } else {
        std::copy_n(head, width, query(layer, index, rows[r].position));
      }
    }
  }
}

AttentionMap Recording::map(std::span<const TokenId> decoder_ids) const {
  AttentionMap map = outline_;
  if (map.kind != AttentionKind::encoder) set_query_axis(map, decoder_ids, tokenizer_);
  map.queries = selection_.queries.in(map.prompt_tokens, map.tokens.size());
  map.compute = [this, owner = shared_from_this()](size_t layer, size_t matrix, Range positions, Rows out) {
    const size_t number = first_layer_ + outline_.layers[layer].number;
    selection_.merge ? merge(number, positions, out) : weigh(number, matrix, positions, out);
  };
  return map;
}

float* Recording::query(size_t layer, size_t index, size_t position) const {
  const size_t slot = (position - kept_positions_.begin) % slots_;
  return &kept_[layer]
              .queries.as<float>()[(slot * selection_.heads[layer].size() + index) * shape_.head_width()];
}

HeadCache Recording::keys(size_t layer, size_t kv_head) const {
  const Kept& kept = kept_[layer];
  const CacheFormat format = shape_.cache_format(layer);
  const auto index = static_cast<size_t>(std::ranges::find(kept.kv_heads, kv_head) - kept.kv_heads.begin());
  return {format, &kept.keys.as()[index * format.key_bytes()], kept.kv_heads.size() * format.key_bytes()};
}

void Recording::weigh(size_t layer, size_t index, Range positions, Rows out) const {
  struct alignas(64) Line {
    Line() {}  // NOLINT(modernize-use-equals-default): scratch needs no zeroing
    float values[panel_width];
  };
  std::vector<Line> scratch(attention_scratch(keys_before(positions.end)) / panel_width);
  const size_t head = selection_.heads[layer][index];
  const HeadCache cache = keys(layer, shape_.kv_head_of(head));
  for (size_t first = 0; first < positions.size(); first += tile_rows) {
    std::array<Query, tile_rows> tile;
    const std::span<Query> queries(tile.data(), std::min(tile_rows, positions.size() - first));
    for (size_t i = 0; i < queries.size(); ++i) {
      const Row row{.position = static_cast<uint32_t>(positions.begin + first + i),
                    .source_length = static_cast<uint32_t>(source_length_)};
      const std::span<float> weights = out[first + i];
      queries[i] = shape_.query(layer, head, row, is_cross() ? KeysOf::source : KeysOf::own);
      queries[i].q = query(layer, index, row.position);
      queries[i].out = weights.data();
      std::ranges::fill(weights.first(queries[i].keys.begin), 0.F);
      std::ranges::fill(weights.subspan(queries[i].keys.end), 0.F);
    }
    kernels_.attention_weights(cache, queries, shape_.scale, scratch.front().values);
    for (size_t i = 0; i < queries.size(); ++i) {
      if (!std::isnan(queries[i].out[queries[i].keys.begin])) continue;
      fail(
          "the attention of layer {} is not finite at position {}: the weights are damaged, or they overflow "
          "f32",
          layer - first_layer_, positions.begin + first + i);
    }
  }
}

void Recording::merge(size_t layer, Range positions, Rows out) const {
  const size_t heads = selection_.heads[layer].size();
  std::vector<float> memory(out.rows * keys_before(positions.end));
  const Rows one{memory.data(), out.rows, keys_before(positions.end)};
  weigh(layer, 0, positions, out);
  for (size_t index = 1; index < heads; ++index) {
    weigh(layer, index, positions, one);
    const bool mean = selection_.merge == Merge::mean;
    const float divisor = index + 1 == heads ? static_cast<float>(heads) : 1;
    for (size_t r = 0; r < out.rows; ++r) {
      float* merged = out[r].data();
      const float* next = one[r].data();
      if (mean) {
#pragma omp simd
        for (size_t key = 0; key < one.columns; ++key) merged[key] = (merged[key] + next[key]) / divisor;
      } else {
#pragma omp simd
        for (size_t key = 0; key < one.columns; ++key)
          merged[key] = merged[key] > next[key] ? merged[key] : next[key];
      }
    }
  }
}

}  // namespace attn_run
