// A generation_config.json may ask for more than sampling: banned tokens, a least length, no repeated
// n-grams, and a request may too. These are transformers' logits processors. They are read here, as a text is
// started, so that one which we lack stops only what it would change, and never scoring, choices or
// conversion.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "attn_run/base/json_object.h"
#include "attn_run/generate/plan.h"

namespace attn_run {

// The model's own beam search.
Search suggested_search(const Model& model);

// From a value of early_stopping.
Search::Stop stop_rule(std::string_view value);

class DecodingRules {
 public:
  // An Error names a setting that would change this plan's tokens, and that we do not implement.
  explicit DecodingRules(const Plan& plan);

  // Each changes the logits of the token that follows `tokens`, the plan's start and the output so far.
  void add_biases(std::span<const TokenId> tokens, std::span<float> logits) const;
  void ban_and_force(std::span<const TokenId> tokens, std::span<float> logits) const;

  // Whether either of them may, at any position.
  bool may_change_logits() const;

  // Whether the token after `written` others is forced since the limit is reached, and so no true end.
  bool is_cut_off(size_t written) const { return !forced_last_.empty() && written + 1 == plan_.max_tokens; }

  // The request's stop strings, or else the model's.
  const std::vector<std::string>& stops() const { return stops_; }

 private:
  // Added to the logit of the last of `tokens`, when the rest of them have just come.
  struct Bias {
    std::vector<TokenId> tokens;
    float value;
  };

  void read_model_rules(const JsonObject& settings);
  void read_biases(const JsonObject& settings);
  void read_shape(const JsonObject& settings);
  std::vector<TokenId> ids_in(std::string_view key, const Json* value) const;

  const Model& model_;
  const Plan& plan_;
  std::vector<Bias> biases_;
  std::vector<TokenId> suppressed_;
  std::vector<TokenId> suppressed_first_;
  std::vector<TokenId> forced_first_;
  std::vector<TokenId> forced_last_;
  size_t min_length_ = 0;  // with the start
  size_t unique_ngram_ = 0;
  std::vector<std::string> stops_;
};

}  // namespace attn_run
