#include "lanes.h"

#include <algorithm>
#include <atomic>
#include <numeric>

namespace attn_run {
namespace {

// Enough to be worth a pass over the weights.
constexpr size_t lane_rows = 192;

// A text takes a page, however short it is, so it counts as at least this long.
constexpr size_t shortest_text = 4;

// Each has one text at least, and no more rows than `most` beyond that. Toward the end they shrink, so that
// `threads` which take them in order end together.
std::vector<Range> group_texts(std::span<const size_t> lengths, size_t most, size_t threads) {
  std::vector<Range> groups;
  size_t left = std::reduce(lengths.begin(), lengths.end());
  for (Range group; (group.begin = group.end) < lengths.size(); groups.push_back(group)) {
    const size_t room = std::min(most, std::max(left / (2 * threads - 1), lane_rows / 4));
    size_t rows = lengths[group.end++];
    while (group.end < lengths.size() && rows + lengths[group.end] <= room) rows += lengths[group.end++];
    left -= rows;
  }
  return groups;
}

// Whether no thread would be left with much more than its share.
bool divide_evenly(std::span<const size_t> lengths, std::span<const Range> groups, size_t threads) {
  std::vector<size_t> loads(threads);
  for (const Range group : groups)
    *std::ranges::min_element(loads) += std::reduce(&lengths[group.begin], lengths.data() + group.end);
  const auto [least, most] = std::ranges::minmax(loads);
  return least >= lane_rows / 2 && 10 * least >= 9 * most;
}

}  // namespace

size_t Lanes::step_rows(const Config& config, size_t threads) {
  constexpr size_t thread_products = size_t{1} << 36;  // about a second in f32
  const size_t row_products = config.layers() * config.width * (4 * config.width + 2 * config.ffn_width);
  return std::clamp(threads * thread_products / row_products, 2 * Decoder::usual_rows,
                    2048 * std::min<size_t>(threads, 4));
}

Lanes::Lanes(const Weights& weights, const Compute& compute)
    : weights_(weights), team_{compute, Decoder::max_rows(weights.config)}, pages_(pages_of(team_)) {
  std::iota(pages_.begin(), pages_.end(), 0);
  for (size_t i = 0; i < compute.threads; ++i)
    lanes_.push_back({{1, compute.kernels, compute.backend}, lane_rows});
}

size_t Lanes::pages_of(const Lane& lane) const {
  return std::max(lane.group_rows / shortest_text, divide_up(weights_.config.context, page_size));
}

void Lanes::run(const Batch& batch, bool in_turn, const Run& run) {
  const auto length_of = [&](size_t text) {
    return std::max(batch.parts[text].positions.size(), shortest_text);
  };
  std::vector<size_t> texts(batch.parts.size());
  std::iota(texts.begin(), texts.end(), 0);
  if (!in_turn) std::ranges::stable_sort(texts, std::greater(), length_of);
  std::vector<size_t> lengths(texts.size());
  std::ranges::transform(texts, lengths.begin(), length_of);
  const auto texts_of = [&](Range group) { return std::span(texts).subspan(group.begin, group.size()); };

  const std::vector<Range> groups = group_texts(lengths, lane_rows, lanes_.size());
  if (in_turn || !divide_evenly(lengths, groups, lanes_.size())) {
    for (const Range group : group_texts(lengths, team_.group_rows, 1))
      run_group(team_, batch, texts_of(group), run);
    return;
  }
  std::atomic<size_t> taken = 0;
  parallel_for(lanes_.size(), lanes_.size(), [&](size_t lane) {
    for (size_t next = 0; (next = taken++) < groups.size();)
      run_group(lanes_[lane], batch, texts_of(groups[next]), run);
  });
}

// The texts become a batch of their own, on the lane's pages.
void Lanes::run_group(Lane& lane, const Batch& batch, std::span<const size_t> texts, const Run& run) const {
  Batch group{.stack = Stack::encoder, .wants_logits = batch.wants_logits};
  const PageId* pages = pages_.data();
  for (const size_t text : texts) {
    const Batch::Part& part = batch.parts[text];
    for (Row row : std::ranges::equal_range(batch.rows, text, {}, &Row::sequence)) {
      row.sequence = static_cast<uint32_t>(group.parts.size());
      row.pages = row.source_pages = row.recent_pages = pages;
      group.rows.push_back(row);
    }
    pages += divide_up(part.positions.size(), page_size);
    group.parts.push_back(
        {part.sequence, part.positions, {group.logit_count, group.logit_count + part.logit_rows.size()}});
    group.logit_count += part.logit_rows.size();
  }
  if (!lane.decoder) lane.decoder = std::make_unique<Decoder>(weights_, lane.compute, pages_of(lane));
  run(*lane.decoder, lane.compute, group);
}

}  // namespace attn_run
