#include "attn_run/inspect/head_scores.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>
#include <unordered_map>

#include "attn_run/inspect/attention_blocks.h"

namespace attn_run {
namespace {

// w ln w, and 0 at 0. It runs for every cell, so unlike math::log it is f32 and free of branches.
inline float times_own_log(float weight) {
  // weight = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  const auto bits = std::bit_cast<int32_t>(weight);
  const int32_t exponent = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  const auto mantissa = std::bit_cast<float>(bits - (exponent << 23));
  const float ratio = (mantissa - 1) / (mantissa + 1);
  const float square = ratio * ratio;
  const float series = 2 + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7)));
  return weight * (static_cast<float>(exponent) * std::numbers::ln2_v<float> + ratio * series);
}

double entropy_of(std::span<const float> weights) {
  constexpr size_t lanes = 16;
  std::array<float, lanes> sums{};
  for (; weights.size() >= lanes; weights = weights.subspan(lanes)) {
    for (size_t i = 0; i < lanes; ++i) sums[i] -= times_own_log(weights[i]);
  }
  for (size_t i = 0; i < weights.size(); ++i) sums[i] -= times_own_log(weights[i]);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

HeadScores& HeadScores::operator+=(const HeadScores& other) {
  for (const HeadScoreField& field : head_score_fields) {
    (this->*field.mean).sum += (other.*field.mean).sum;
    (this->*field.mean).count += (other.*field.mean).count;
  }
  return *this;
}

HeadScorer::HeadScorer(const AttentionMap& map) : rows_sum_to_one_(map.merge != Merge::max) {
  std::unordered_map<TokenId, std::optional<size_t>> latest;
  for (const TokenId token : map.token_ids) {
    const size_t position = last_copy_.size();
    last_copy_.push_back(latest[token]);
    latest[token] = position;
  }
}

HeadScores HeadScorer::score(const AttentionMap::Layer& layer, Range positions, ConstRows weights) const {
  HeadScores scores;
  for (size_t query = std::max<size_t>(positions.begin, 1); query < positions.end; ++query) {
    const std::span<const float> row = weights[query - positions.begin];
    scores.previous.add(row[query - 1]);
    scores.sink.add(row[0]);
    if (rows_sum_to_one_) scores.entropy.add(entropy_of(row.first(layer.visible(query).end)));
    if (!last_copy_[query]) continue;
    double on_copies = 0;
    double after_copies = 0;
    for (auto copy = last_copy_[query]; copy; copy = last_copy_[*copy]) {
      on_copies += row[*copy];
      after_copies += row[*copy + 1];
    }
    scores.duplicate.add(on_copies);
    scores.induction.add(after_copies);
  }
  return scores;
}

std::vector<HeadScores> score_heads(const AttentionMap& map, size_t threads) {
  const HeadScorer scorer(map);
  std::vector<HeadScores> scores(count_matrices(map));
  stream_blocks<HeadScores>(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, HeadScores& part) {
        part = scorer.score(map.layers[block.layer], block.positions, rows);
      },
      [&](const AttentionBlock& block, const HeadScores& part) { scores[block.index] += part; });
  return scores;
}

}  // namespace attn_run
