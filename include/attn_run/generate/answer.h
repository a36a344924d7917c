#pragma once

#include <memory>
#include <string>

#include "attn_run/generate/plan.h"
#include "attn_run/generate/runner.h"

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
  std::vector<double> choice_probs;
};

// One sample of one plan, on its way to a result.
class Answer {
 public:
  // `seed` is the request's. The model, and the watcher's hook if it has one, must outlive the answer.
  static std::unique_ptr<Answer> make(const Model& model, const std::shared_ptr<const Plan>& plan,
                                      uint64_t seed, size_t sample, const Watcher& watcher = {});
  virtual ~Answer() = default;

  // Gives the runner what there is to do, and returns whether all is done. Call it between steps.
  virtual bool advance(Runner& runner) = 0;

  // The start of the result's text that can no longer change.
  virtual std::string_view settled_text() const = 0;

  // Once it is done. An Error if it failed.
  virtual const Result& result() const = 0;

  // The same, as a result line.
  Json to_json() const;

  const Plan& plan() const { return *plan_; }

 protected:
  struct Origin {
    const Model& model;
    std::shared_ptr<const Plan> plan;
    uint64_t seed;  // the sample's own
    size_t sample;
  };

  explicit Answer(Origin origin)
      : model_(origin.model), plan_(std::move(origin.plan)), seed_(origin.seed), sample_(origin.sample) {}

  const Model& model_;
  std::shared_ptr<const Plan> plan_;
  uint64_t seed_;
  size_t sample_;
};

}  // namespace attn_run
