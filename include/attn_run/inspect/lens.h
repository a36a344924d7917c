// The logit lens: what the model would predict if it stopped after each layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/generate/runner.h"
#include "attn_run/inspect/attribution.h"
#include "attn_run/inspect/pairs.h"

namespace attn_run {

// Of several prompts it holds means, and no tokens.
struct Lens {
  struct Prediction {
    TokenId id = 0;
    double logprob = 0;
  };
  struct Layer {
    std::vector<Prediction> top;
    // Of the answer, if there is one.
    double logprob = 0;
    double rank = 0;        // from 1
    double difference = 0;  // its logit, less the wrong answer's or else the mean logit
  };

  size_t prompts = 0;
  Question first;
  std::vector<Layer> layers;
  std::optional<Attribution> attribution;  // if there is an answer; it sums to the last layer's difference
};

// A usage error, which names the cause, unless the model predicts tokens from one stack.
void check_has_lens(const Config& config, bool with_answer);

// Looks at the last position or, in an encoder, at the one mask. Several questions must each have an answer,
// and the same measure.
Lens look_through_layers(const Model& model, std::span<const Question> questions, size_t top,
                         const RunnerOptions& options, const Progress& progress = no_progress);

}  // namespace attn_run
