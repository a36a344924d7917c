#include "attn_run/inspect/head_scores.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>
#include <numeric>
#include <ranges>

namespace attn_run {
namespace {

namespace field {
constexpr HeadScoreField previous{"previous", &HeadScores::previous, "Previous token",
                                  "weight on the token before"};
constexpr HeadScoreField next{"next", &HeadScores::next, "Next token", "weight on the token after"};
constexpr HeadScoreField duplicate{"duplicate", &HeadScores::duplicate, "Duplicate token",
                                   "weight on the token's other copies"};
constexpr HeadScoreField induction{"induction", &HeadScores::induction, "Induction",
                                   "weight on what followed earlier copies"};
constexpr HeadScoreField alignment{"alignment", &HeadScores::alignment, "Alignment",
                                   "weight one past the last row's heaviest"};
constexpr HeadScoreField copy{"copy", &HeadScores::copy, "Copy", "weight on the token that is chosen"};
constexpr HeadScoreField sink{"sink", &HeadScores::sink, "Sink", "weight on the first token"};
constexpr HeadScoreField separator{"separator", &HeadScores::separator, "Separator",
                                   "weight on the tokens that end a text"};
constexpr HeadScoreField entropy{"entropy", &HeadScores::entropy, "Entropy", "spread of a row, in nats"};

constexpr std::array of_all{previous, next, duplicate, induction, alignment, copy, sink, separator, entropy};
constexpr std::array of_decoder{previous, duplicate, induction, sink, entropy};
constexpr std::array of_encoder{previous, next, duplicate, sink, separator, entropy};
constexpr std::array of_cross{alignment, copy, sink, separator, entropy};
}  // namespace field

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

std::span<const HeadScoreField> head_score_fields() { return field::of_all; }

std::span<const HeadScoreField> head_score_fields(AttentionKind kind) {
  if (kind == AttentionKind::encoder) return field::of_encoder;
  if (kind == AttentionKind::cross) return field::of_cross;
  return field::of_decoder;
}

HeadScores& HeadScores::operator+=(const HeadScores& other) {
  for (const HeadScoreField& each : field::of_all) this->*each.mean += other.*each.mean;
  on_sinks += other.on_sinks;
  return *this;
}

HeadScorer::HeadScorer(const AttentionMap& map) : map_(map), is_sink_(map.keys()) {
  for (size_t key = 0; key < map.keys(); ++key) places_[map.key_ids()[key]].push_back(key);
  for (const size_t key : map.sinks) is_sink_[key] = true;
}

HeadScores HeadScorer::score(const AttentionBlock& block, ConstRows weights) const {
  const Range positions = block.positions;
  const bool is_cross = map_.kind == AttentionKind::cross;
  std::vector<float> before_block(is_cross && positions.begin > map_.queries.begin ? map_.keys() : 0);
  if (!before_block.empty()) {
    map_.compute(block.layer, block.matrix, {positions.begin - 1, positions.begin},
                 {before_block.data(), 1, before_block.size()});
  }
  HeadScores scores;
  for (size_t r = 0; r < weights.rows; ++r) {
    const size_t query = positions.begin + r;
    const std::span<const float> row = weights[r].first(map_.layers[block.layer].visible(query).end);
    // A decoder's first row has no choice.
    if (map_.kind == AttentionKind::decoder && query == 0) continue;
    double on_separators = 0;
    for (const size_t key : map_.sinks) on_separators += key > 0 ? row[key] : 0;
    scores.sink.add(row[0]);
    scores.on_sinks.add(on_separators + (is_sink_[0] ? row[0] : 0));
    if (!map_.sinks.empty() && map_.sinks.back() > 0) scores.separator.add(on_separators);
    // The greatest of several heads does not sum to 1.
    if (map_.merge != Merge::max) scores.entropy.add(entropy_of(row));
    if (is_cross) {
      score_cross(query, row, r == 0 ? std::span<const float>(before_block) : weights[r - 1], scores);
    } else {
      score_self(query, row, scores);
    }
  }
  return scores;
}

// `row` ends with the last key that the query sees.
void HeadScorer::score_self(size_t query, std::span<const float> row, HeadScores& scores) const {
  if (query > 0) scores.previous.add(row[query - 1]);
  if (query + 1 < row.size()) scores.next.add(row[query + 1]);
  const std::vector<size_t>& places = places_.at(map_.token_ids[query]);
  const std::span<const size_t> seen(places.begin(), std::ranges::lower_bound(places, row.size()));
  if (seen.size() == 1) return;
  double on_copies = 0;
  double after_copies = 0;
  for (const size_t place : seen | std::views::reverse) {
    if (place != query) on_copies += row[place];
    if (place < query) after_copies += row[place + 1];
  }
  scores.duplicate.add(on_copies);
  scores.induction.add(after_copies);
}

// `row_before` is empty if the map lacks it.
void HeadScorer::score_cross(size_t query, std::span<const float> row, std::span<const float> row_before,
                             HeadScores& scores) const {
  if (!row_before.empty()) {
    const auto on_word = [&](size_t key) { return is_sink_[key] ? -1.0f : row_before[key]; };
    const size_t onward = 1 + std::ranges::max(std::views::iota(size_t{0}, row.size()), {}, on_word);
    scores.alignment.add(onward < row.size() && !is_sink_[onward] ? row[onward] : 0);
  }
  const auto copies = map_.chose_next(query) ? places_.find(map_.token_ids[query + 1]) : places_.end();
  if (copies == places_.end()) return;
  double on_copies = 0;
  for (const size_t place : copies->second) on_copies += row[place];
  scores.copy.add(on_copies);
}

std::vector<HeadScores> score_heads(const AttentionMap& map, size_t threads) {
  const HeadScorer scorer(map);
  std::vector<HeadScores> scores(count_matrices(map));
  stream_blocks<HeadScores>(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, HeadScores& part) {
        part = scorer.score(block, rows);
      },
      [&](const AttentionBlock& block, const HeadScores& part) { scores[block.index] += part; });
  return scores;
}

}  // namespace attn_run
