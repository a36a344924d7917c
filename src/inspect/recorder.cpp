#include "attn_run/inspect/recorder.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/runner.h"

namespace attn_run {

Queries Queries::parse(std::string_view text) {
  if (text == "all") return {Kind::all};
  if (text == "last") return {Kind::last};
  if (text == "generated") return {Kind::generated};
  if (const auto range = parse_range(text, std::numeric_limits<size_t>::max())) return {Kind::range, *range};
  fail_usage("expected all, last, generated, or positions such as 10-20, but found '{}'", printable(text));
}

Range Queries::in(size_t prompt_tokens, size_t tokens) const {
  switch (kind) {
    case Kind::last: return {tokens - 1, tokens};
    case Kind::generated: return {prompt_tokens, tokens};
    case Kind::range: return {std::min(range.begin, tokens), std::min(range.end, tokens)};
    default: return {0, tokens};
  }
}

Recorder::Recorder(const Model& model, const Kernels& kernels, Selection selection, size_t prompt_tokens,
                   size_t most_tokens)
    : tokenizer_(model.tokenizer),
      shape_(model.config().attention),
      kernels_(kernels),
      selection_(std::move(selection)),
      outline_{.model = show_stray_bytes(model.name),
               .precision = model.precision,
               .prompt_tokens = prompt_tokens,
               .queries = selection_.queries.in(prompt_tokens, most_tokens),
               .merge = selection_.merge,
               .top_keys = selection_.top_keys},
      most_tokens_(most_tokens),
      kept_positions_(outline_.queries),
      slots_(kept_positions_.size()),
      kept_(selection_.heads.size()) {
  if (slots_ == 0) {
    fail_usage("`queries` selects no row: the text has at most {} tokens, {} of them generated",
               with_commas(most_tokens), with_commas(most_tokens - prompt_tokens));
  }
  if (selection_.queries.kind == Queries::Kind::last) {
    // The end is not known yet, but lies among the latest rows: only a refused draft can follow it.
    kept_positions_.begin = prompt_tokens - 1;
    slots_ = std::min(kept_positions_.size(), Runner::max_guesses + 1);
  }
  for (size_t layer = 0; layer < kept_.size(); ++layer) {
    Kept& kept = kept_[layer];
    if (!selection_.heads[layer].empty())
      outline_.layers.push_back({layer, selection_.heads[layer], shape_.layers[layer].window});
    for (const size_t head : selection_.heads[layer]) {
      if (std::ranges::count(kept.kv_heads, shape_.kv_head_of(head)) == 0)
        kept.kv_heads.push_back(shape_.kv_head_of(head));
    }
    kept.keys = Buffer(divide_up(kept_positions_.end, page_size) * kept.kv_heads.size() *
                       shape_.cache_format(layer).key_bytes());
    kept.queries = Buffer(slots_ * selection_.heads[layer].size() * shape_.head_width() * sizeof(float));
  }
}

size_t Recorder::most_bytes() const {
  size_t bytes = divide_up(most_tokens_, page_size) * shape_.page_bytes();
  for (const Kept& kept : kept_) bytes += kept.keys.as().size() + kept.queries.as().size();
  return bytes;
}

bool Recorder::wants(Site site, size_t layer) const {
  return (site == Site::q || site == Site::k) && !selection_.heads[layer].empty();
}

void Recorder::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  const size_t width = shape_.head_width();
  const std::vector<size_t>& heads = site == Site::k ? kept_[layer].kv_heads : selection_.heads[layer];
  for (size_t index = 0; index < heads.size(); ++index) {
    for (size_t r = 0; r < rows.size() && rows[r].position < kept_positions_.end; ++r) {
      const float* head = &values[r][heads[index] * width];
      if (site == Site::k) {
        kernels_.store(keys(layer, heads[index]), rows[r].position, head, nullptr);
      } else if (kept_positions_.contains(rows[r].position)) {
        std::copy_n(head, width, query(layer, index, rows[r].position));
      }
    }
  }
}

AttentionMap Recorder::map(std::span<const TokenId> token_ids) const {
  AttentionMap map = outline_;
  map.queries = selection_.queries.in(map.prompt_tokens, token_ids.size());
  Transcript transcript = tokenizer_.transcribe(token_ids);
  map.text = std::move(transcript.text);
  map.token_ids.assign(token_ids.begin(), token_ids.end());
  map.tokens = std::move(transcript.tokens);
  map.offsets = std::move(transcript.offsets);
  map.compute = [this, owner = shared_from_this()](size_t layer, size_t matrix, Range positions, Rows out) {
    const size_t number = outline_.layers[layer].number;
    selection_.merge ? merge(number, positions, out) : weigh(number, matrix, positions, out);
  };
  return map;
}

size_t Recorder::slot(size_t position) const { return (position - kept_positions_.begin) % slots_; }

float* Recorder::query(size_t layer, size_t index, size_t position) const {
  return &kept_[layer].queries.as<float>()[(slot(position) * selection_.heads[layer].size() + index) *
                                           shape_.head_width()];
}

HeadCache Recorder::keys(size_t layer, size_t kv_head) const {
  const Kept& kept = kept_[layer];
  const CacheFormat format = shape_.cache_format(layer);
  const auto index = static_cast<size_t>(std::ranges::find(kept.kv_heads, kv_head) - kept.kv_heads.begin());
  return {format, &kept.keys.as()[index * format.key_bytes()], kept.kv_heads.size() * format.key_bytes()};
}

void Recorder::weigh(size_t layer, size_t index, Range positions, Rows out) const {
  struct alignas(64) Line {
    Line() {}  // NOLINT(modernize-use-equals-default): scratch needs no zeroing
    float values[panel_width];
  };
  std::vector<Line> scratch(attention_scratch(positions.end) / panel_width);
  const HeadCache cache = keys(layer, shape_.kv_head_of(selection_.heads[layer][index]));
  for (size_t first = 0; first < positions.size(); first += tile_rows) {
    std::array<Query, tile_rows> tile;
    const std::span<Query> queries(tile.data(), std::min(tile_rows, positions.size() - first));
    for (size_t i = 0; i < queries.size(); ++i) {
      const size_t position = positions.begin + first + i;
      const Range seen = visible_keys(position, shape_.layers[layer].window);
      const std::span<float> row = out[first + i];
      std::ranges::fill(row.first(seen.begin), 0.F);
      std::ranges::fill(row.subspan(seen.end), 0.F);
      queries[i] = {query(layer, index, position), seen, row.data()};
    }
    kernels_.attention_weights(cache, queries, shape_.scale, scratch.front().values);
    for (const Query& done : queries) {
      if (!std::isnan(done.out[done.keys.begin])) continue;
      fail(
          "the attention of layer {} is not finite at position {}: the weights are damaged, or they overflow "
          "f32",
          layer, done.keys.end - 1);
    }
  }
}

void Recorder::merge(size_t layer, Range positions, Rows out) const {
  const size_t heads = selection_.heads[layer].size();
  std::vector<float> memory(out.rows * positions.end);
  const Rows one{memory.data(), out.rows, positions.end};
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
