// Scoring every head of a model, on the user's texts or on one that is made to show induction.
#pragma once

#include <optional>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/generate/runner.h"
#include "attn_run/inspect/head_scores.h"
#include "attn_run/model/model.h"

namespace attn_run {

struct Survey {
  // Nats per token, from the second token of each copy on: no model can foresee where a copy starts.
  struct Loss {
    double first = 0;
    double repeat = 0;
  };

  size_t texts = 0;
  size_t tokens = 0;
  std::vector<std::vector<HeadScores>> heads;  // [layer][head]

  // Of a repeated text alone.
  std::vector<TokenId> token_ids;
  std::optional<Loss> loss;
};

// Pools the queries of all texts. Each has at least one token, and fits the context.
Survey survey_heads(const Model& model, std::span<const std::vector<TokenId>> texts,
                    const RunnerOptions& options, const Progress& progress = no_progress);

// On BOS and then 50 distinct random tokens, twice: fewer if the context or the vocabulary is too small.
Survey survey_repeated_text(const Model& model, uint64_t seed, const RunnerOptions& options);

}  // namespace attn_run
