#pragma once

#include <optional>

#include "attn_run/base/progress.h"
#include "attn_run/generate/runner.h"

namespace attn_run {

inline std::vector<TokenId> joined(std::vector<TokenId> start, std::span<const TokenId> ending) {
  start.insert(start.end(), ending.begin(), ending.end());
  return start;
}

// The log-probability of each token from `first` on, given those before it. `first` is at least 1.
class Scoring : public Sequence {
 public:
  Scoring(std::vector<TokenId> text, size_t first, Hooks own = {});

  void read(size_t position, Rows logits, const Compute& compute) override;

  const std::vector<TokenId>& targets() const { return targets_; }

  // Once it is finished.
  const std::vector<double>& logprobs() const { return logprobs_; }
  double logprob() const;
  // Whether every token was the model's first choice.
  bool greedy() const;

 protected:
  // Sees each row as it is scored, on any thread. `index` counts from the first scored token.
  virtual void observe(size_t /*index*/, std::span<const float> /*logits*/, const Kernels& /*kernels*/) {}

 private:
  size_t first_;
  std::vector<TokenId> targets_;
  std::vector<double> logprobs_;
  std::vector<uint8_t> was_best_;
};

// The log-probability of each of several finished scorings of one prompt, as rivals. One whose tokens begin
// others' would always beat them, as " 1" does " 10", so it counts only where none of those follows.
std::vector<double> choice_logprobs(std::span<const Scoring* const> choices);

// How a long text is cut up. Each window scores the tokens that the one before did not reach.
struct Windows {
  size_t size = 0;
  size_t stride = 0;
  std::optional<size_t> most;
};

struct TextScore {
  size_t tokens = 0;  // that the windows cover
  size_t scored = 0;
  double perplexity = 0;

  // Against a reference: the mean KL divergence from it in nats, the same over the second half of each
  // window alone, and the share of positions at which both rank the same token first.
  double kl = 0;
  double kl_second_half = 0;
  double same_top = 0;
};

// The reference, if there is one, has the same vocabulary, and runs without the options' hook.
TextScore score_text(const Weights& weights, const Weights* reference, std::span<const TokenId> text,
                     const Windows& windows, const RunnerOptions& options, const Progress& progress);

}  // namespace attn_run
