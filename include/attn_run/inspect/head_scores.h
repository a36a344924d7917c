// What kind of head is this? Five scores, each a mean over the queries after the first that define it.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "attn_run/inspect/attention_map.h"

namespace attn_run {

struct Mean {
  double sum = 0;
  size_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  std::optional<double> value() const {
    return count == 0 ? std::nullopt : std::optional(sum / static_cast<double>(count));
  }
};

struct HeadScores {
  Mean previous;   // the weight on the token before
  Mean duplicate;  // on earlier copies of this token
  Mean induction;  // on the tokens after those copies
  Mean sink;       // on position 0
  Mean entropy;    // of the row, in nats

  // Pools the queries of both, as for another text.
  HeadScores& operator+=(const HeadScores& other);
};

struct HeadScoreField {
  std::string_view name;
  Mean HeadScores::*mean;
};

inline constexpr std::array<HeadScoreField, 5> head_score_fields{{{"previous", &HeadScores::previous},
                                                                  {"duplicate", &HeadScores::duplicate},
                                                                  {"induction", &HeadScores::induction},
                                                                  {"sink", &HeadScores::sink},
                                                                  {"entropy", &HeadScores::entropy}}};

// Scores blocks of rows, for a caller that is passing over them anyway.
class HeadScorer {
 public:
  explicit HeadScorer(const AttentionMap& map);

  HeadScores score(const AttentionMap::Layer& layer, Range positions, ConstRows weights) const;

 private:
  std::vector<std::optional<size_t>> last_copy_;  // [tokens]: where the same token last stood
  bool rows_sum_to_one_;                          // the greatest of several heads has no entropy
};

// The scores of each matrix, ordered by layer.
std::vector<HeadScores> score_heads(const AttentionMap& map, size_t threads);

}  // namespace attn_run
