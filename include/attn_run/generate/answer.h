#pragma once

#include <memory>
#include <string>

#include "attn_run/generate/plan.h"
#include "attn_run/generate/scoring.h"

namespace attn_run {

struct Result {
  struct Alternative {
    TokenId id;
    double logprob;
  };

  std::string text;                // without a stop string
  std::vector<TokenId> token_ids;  // without the end token
  bool stopped = false;            // else it ran out of length
  std::vector<double> logprobs;    // per token, if they were asked for
  std::vector<std::vector<Alternative>> top_logprobs;
  std::vector<double> choice_probs;     // which sum to 1
  std::vector<double> choice_logprobs;  // as the model gave them
  std::optional<double> beam_score;

  // Appends the log-probability of `token`, and the best `alternatives`.
  void add_logprobs(const Kernels& kernels, std::span<const float> logits, TokenId token,
                    size_t alternatives);
};

class BeamSearch;
class Generation;

// One sample of one plan, on its way to a result: a text that is generated or searched for, the tokens for an
// encoder's masks, or the likeliest of the choices, each of which is scored whole. A beam search's sample n
// is its n-th best text.
class Answer : public Job {
 public:
  // `seed` is the request's.
  Answer(std::shared_ptr<const Plan> plan, uint64_t seed, size_t sample = 0, Hooks hooks = {});
  ~Answer() override;

  const Plan& plan() const { return *plan_; }

  // For streaming: the part of the result that is new since the last call, and can no longer change. Text
  // that may yet turn out to start a stop string is held back, so it can lag behind the tokens.
  Result take_new();

  // For a request with `echo` and `logprobs`: the prompt's tokens from the second on. It is whole before
  // take_new() gives anything.
  const Result& echo() const { return echo_; }

  // The rest are for once it is done, and throw its Error if it failed.
  const Result& result() const;
  // What a reader has seen in the model's last stack: the plan's start and the output, or an encoder's text.
  std::vector<TokenId> prompt_and_output() const;
  Json to_json() const;

 protected:
  void conclude() override;

 private:
  void choose();
  void revisit_winner();

  std::shared_ptr<const Plan> plan_;
  uint64_t seed_;  // the sample's own
  size_t sample_;
  Result result_;
  Result echo_;
  size_t taken_bytes_ = 0;
  size_t taken_tokens_ = 0;

  const Scoring* echoing_ = nullptr;
  Generation* generation_ = nullptr;
  std::vector<const Scoring*> choices_;
  std::unique_ptr<BeamSearch> search_;
  bool is_decided_ = false;  // which choice or beam wins
  Hooks winner_hooks_;
  Result winner_scores_;  // of the beam, once it has run again
};

}  // namespace attn_run
