// What kind of head is this? Each score is a mean over the queries that define it.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "attn_run/inspect/attention_blocks.h"

namespace attn_run {

struct Mean {
  double sum = 0;
  size_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  Mean& operator+=(const Mean& other) {
    sum += other.sum;
    count += other.count;
    return *this;
  }
  std::optional<double> value() const {
    return count == 0 ? std::nullopt : std::optional(sum / static_cast<double>(count));
  }
};

// head_score_fields says what each means, and which a kind of attention has.
struct HeadScores {
  Mean previous;
  Mean next;
  Mean duplicate;
  Mean induction;
  Mean alignment;
  Mean copy;
  Mean sink;
  Mean separator;
  Mean entropy;
  Mean on_sinks;  // the weight on all of AttentionMap::sinks

  // Pools the queries of both, as for another text.
  HeadScores& operator+=(const HeadScores& other);
};

struct HeadScoreField {
  std::string_view name;
  Mean HeadScores::*mean;
  std::string_view label;
  std::string_view meaning;
};

// Those of any kind, each name once.
std::span<const HeadScoreField> head_score_fields();
std::span<const HeadScoreField> head_score_fields(AttentionKind kind);

// Scores blocks of rows, for a caller that is passing over them anyway.
class HeadScorer {
 public:
  explicit HeadScorer(const AttentionMap& map);

  HeadScores score(const AttentionBlock& block, ConstRows weights) const;

 private:
  void score_self(size_t query, std::span<const float> row, HeadScores& scores) const;
  void score_cross(size_t query, std::span<const float> row, std::span<const float> row_before,
                   HeadScores& scores) const;

  const AttentionMap& map_;
  std::unordered_map<TokenId, std::vector<size_t>> places_;  // of each token among the keys, ascending
  std::vector<bool> is_sink_;                                // by key
};

// The scores of each matrix, ordered by layer.
std::vector<HeadScores> score_heads(const AttentionMap& map, size_t threads);

}  // namespace attn_run
