#pragma once

#include <memory>

#include "attn_run/generate/request.h"
#include "attn_run/generate/sampler.h"
#include "attn_run/model/model.h"
#include "attn_run/schema/schema.h"

namespace attn_run {

// A request that has been checked against a model and can run. All of its samples share it.
struct Plan {
  std::shared_ptr<const Model> model;
  Request request;
  Prompt prompt;
  Sampling sampling;
  size_t max_tokens = 0;                      // within the context
  std::shared_ptr<const Schema> schema;       // of the JSON schema or the regex
  std::vector<std::vector<TokenId>> choices;  // without the end of turn
  std::optional<TokenId> end_of_turn;         // that follows each choice

  size_t most_tokens() const { return prompt.ids.size() + max_tokens; }

  // Whether the request sets top-k, top-p or min-p, though it is greedy.
  bool has_idle_filter() const {
    return sampling.temperature == 0 && (request.top_k || request.top_p || request.min_p);
  }
  void warn_of_idle_filter() const;

  // The seed of a sample, given the request's. A lone sample takes it as it is.
  uint64_t sample_seed(uint64_t seed, size_t sample) const {
    return request.samples == 1 ? seed : derive_seed(seed, sample);
  }
};

// Safe to use from several threads.
class Planner {
 public:
  // A copy of a model shares its weights.
  explicit Planner(Model model)
      : model_(std::make_shared<Model>(std::move(model))),
        schemas_(model_->tokenizer, model_->config().vocabulary) {}

  const Model& model() const { return *model_; }
  const std::shared_ptr<const Model>& shared_model() const { return model_; }
  std::shared_ptr<const Plan> plan(Request request) const;

 private:
  std::shared_ptr<const Model> model_;
  SchemaCompiler schemas_;
};

// An Error with both numbers if `tokens` of `what` do not fit in the model's context.
void check_fits(const Config& config, std::string_view what, size_t tokens);

}  // namespace attn_run
