// Speculative decoding. A step of a few rows waits for memory, not for arithmetic, so it can check guesses at
// the next tokens for next to nothing. They come from earlier in the text (prompt lookup) or from a draft
// model.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "attn_run/generate/runner.h"
#include "attn_run/generate/sampler.h"
#include "draft_policy.h"
#include "lookup.h"

namespace attn_run {

// What guessing needs of a sequence, and keeps with it.
struct Drafting {
  const Sampler& sampler;
  size_t room = 0;  // for guesses, within the output's limit
  Lookup lookup = {};
  Range read = {};  // the tokens that the draft model has seen
};

class Speculator {
 public:
  // Its cache has at most `pages` pages, if there is a draft model.
  Speculator(const Weights& weights, const RunnerOptions& options, size_t pages);
  ~Speculator();

  // Before a step that will have only these sequences: adds guesses to their tokens.
  void guess(std::span<Sequence* const> sequences);
  // After every step.
  void learn(size_t rows, double seconds);

 private:
  class Guesses;

  bool place_window(Drafting& drafting, size_t length, size_t sequences) const;
  void ask_draft_model(std::span<Sequence* const> sequences, size_t most);

  size_t most_rows_;
  size_t vocabulary_;
  size_t short_length_;
  std::function<double()> clock_;
  size_t draft_vocabulary_ = 0;
  size_t draft_context_ = 0;
  std::optional<Runner> draft_runner_;
  std::optional<DraftPolicy> policy_;

  // Of the step in hand.
  std::optional<DraftPolicy::Step> step_;  // unless it will say nothing about a draft model
  std::shared_ptr<Job> round_;
  std::vector<const Guesses*> guesses_;  // the round's
};

}  // namespace attn_run
