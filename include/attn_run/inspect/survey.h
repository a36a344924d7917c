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
  AttentionKind kind = AttentionKind::decoder;
  bool has_encoder = false;
  size_t stack_layers = 0;                     // with any that have no attention
  std::vector<size_t> layers;                  // their numbers within the stack
  std::vector<std::vector<HeadScores>> heads;  // [layer][head]

  // Of a repeated text alone.
  size_t random_tokens = 0;
  std::vector<TokenId> token_ids;
  std::optional<Loss> loss;
};

// Pools the queries of all texts. Each has at least one token, and fits the context. An encoder-decoder's are
// its sources, and its decoder reads what it writes for them without sampling.
Survey survey_heads(const Model& model, std::span<const std::vector<TokenId>> texts, AttentionKind kind,
                    const RunnerOptions& options, const Progress& progress = no_progress);

// On 50 distinct random tokens, twice: fewer if the context or the vocabulary is too small. A decoder reads
// them after its first token, an encoder between its special tokens, and an encoder-decoder on both sides.
Survey survey_repeated_text(const Model& model, uint64_t seed, AttentionKind kind,
                            const RunnerOptions& options);

}  // namespace attn_run
