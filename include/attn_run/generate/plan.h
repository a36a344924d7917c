#pragma once

#include <memory>

#include "attn_run/generate/request.h"
#include "attn_run/generate/sampler.h"
#include "attn_run/model/model.h"
#include "attn_run/schema/schema.h"

namespace attn_run {

// Beam search, with transformers' settings.
struct Search {
  // It ends once `beams` texts have ended and: at once; when no open beam would beat them if it ended now; or
  // when none could at any length.
  enum class Stop { early, likely, certain };

  size_t beams = 1;
  double length_penalty = 1;
  Stop stop = Stop::likely;
  bool renormalizes = false;  // after the bans
};

// A request that has been checked against a model and can run. All of its samples share it.
struct Plan {
  std::shared_ptr<const Model> model;
  Request request;
  Prompt prompt;
  std::vector<TokenId> decoder_start;  // of an encoder-decoder, whose source the prompt then is
  std::vector<size_t> masks;           // the positions that an encoder fills
  Sampling sampling;
  Search search;
  size_t max_tokens = 0;                      // within the context
  std::shared_ptr<const Schema> schema;       // of the JSON schema or the regex
  std::vector<std::vector<TokenId>> choices;  // without the end of turn
  std::optional<TokenId> end_of_turn;         // that follows each choice

  // The tokens that the output follows.
  const std::vector<TokenId>& start() const { return decoder_start.empty() ? prompt.ids : decoder_start; }
  // What the encoder reads for the decoder, if the model has both.
  std::vector<TokenId> source() const { return decoder_start.empty() ? std::vector<TokenId>() : prompt.ids; }
  // Of the start and the output. What fills a mask takes its place.
  size_t most_tokens() const { return start().size() + max_tokens - masks.size(); }

  // Whether the output's first space belongs to its text.
  bool continues_text() const { return schema || (!prompt.is_chat && decoder_start.empty()); }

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

// The most tokens that a request may write, if the context has room. Empty: as many as it has room for.
std::optional<size_t> output_limit(const Model& model, const Request& request);

// The token that an encoder-decoder's decoder starts from.
TokenId decoder_start_token(const Model& model);

// Errors that say what the model is for, unless its logits stand for tokens, or unless it is a decoder with
// such logits and no encoder. `need` starts a sentence: "perplexity needs".
void check_predicts_tokens(const Model& model);
void check_is_decoder(const Model& model, std::string_view need);

// An Error with both numbers if `tokens` of `what` do not fit in the model's context.
void check_fits(const Config& config, std::string_view what, size_t tokens);

}  // namespace attn_run
