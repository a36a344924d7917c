#include "attn_run/generate/answer.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/math.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/logits.h"
#include "beam_search.h"
#include "generation.h"
#include "masks.h"

namespace attn_run {
namespace {

std::vector<Result::Alternative> best_alternatives(const Kernels& kernels, std::span<const float> logits,
                                                   double normalizer, size_t count) {
  std::vector<Result::Alternative> best;
  for (const TokenId id : best_tokens(kernels, logits, count)) best.push_back({id, logits[id] - normalizer});
  return best;
}

// Lists the log-probabilities of a known text: a prompt that is echoed, or the beam that won.
class Listing final : public Scoring {
 public:
  Listing(const Plan& plan, std::vector<TokenId> text, size_t first, Result& list, Hooks own)
      : Scoring(std::move(text), first, std::move(own)), alternatives_(*plan.request.logprobs), list_(list) {
    source = plan.source();
    list.token_ids = targets();
    list.logprobs.resize(targets().size());
    list.top_logprobs.resize(targets().size());
  }

 private:
  void observe(size_t index, std::span<const float> logits, const Kernels& kernels) override {
    list_.logprobs[index] = logprobs()[index];
    list_.top_logprobs[index] =
        best_alternatives(kernels, logits, log_normalizer(kernels, logits), alternatives_);
  }

  size_t alternatives_;
  Result& list_;
};

}  // namespace

void Result::add_logprobs(const Kernels& kernels, std::span<const float> logits, TokenId token,
                          size_t alternatives) {
  const double normalizer = log_normalizer(kernels, logits);
  logprobs.push_back(logits[token] - normalizer);
  top_logprobs.push_back(best_alternatives(kernels, logits, normalizer, alternatives));
}

Answer::Answer(std::shared_ptr<const Plan> plan, uint64_t seed, size_t sample, Hooks hooks)
    : plan_(std::move(plan)), seed_(plan_->sample_seed(seed, sample)), sample_(sample) {
  if (plan_->request.echo && plan_->request.logprobs && plan_->prompt.ids.size() > 1)
    echoing_ = &add<Listing>(*plan_, plan_->prompt.ids, 1, echo_, Hooks{hooks.editor});
  if (!plan_->model->config().has(Stack::decoder)) {
    add<MaskFilling>(*plan_, seed_, result_, std::move(hooks));
  } else if (!plan_->choices.empty()) {
    for (const std::vector<TokenId>& choice : plan_->choices) {
      std::vector<TokenId> tokens = joined(plan_->start(), choice);
      if (plan_->end_of_turn) tokens.push_back(*plan_->end_of_turn);
      Scoring& scoring = add<Scoring>(std::move(tokens), plan_->start().size(), Hooks{hooks.editor});
      scoring.source = plan_->source();
      choices_.push_back(&scoring);
    }
    winner_hooks_ = std::move(hooks);
  } else if (plan_->search.beams > 1) {
    search_ = std::make_unique<BeamSearch>(*plan_, *this, hooks.editor);
    winner_hooks_ = std::move(hooks);
  } else {
    generation_ = &add<Generation>(*plan_, seed_, result_, std::move(hooks));
  }
}

Answer::~Answer() = default;

void Answer::conclude() {
  if (generation_ != nullptr) return generation_->check_complete();
  if (!is_decided_) {
    if (search_ && search_->advance()) return;
    if (search_) search_->write(sample_, result_);
    if (!plan_->choices.empty()) choose();
    is_decided_ = true;
    revisit_winner();
  } else if (search_) {
    result_.logprobs = std::move(winner_scores_.logprobs);
    result_.top_logprobs = std::move(winner_scores_.top_logprobs);
  }
}

void Answer::choose() {
  if (!choices_.empty()) result_.choice_logprobs = choice_logprobs(choices_);
  std::vector<double> logprobs = result_.choice_logprobs;
  const std::vector<double>& means = plan_->request.choice_means;
  for (size_t i = 0; i < means.size(); ++i) logprobs.at(i) -= means[i];
  const auto best = std::ranges::max_element(logprobs);
  double total = 0;
  for (const double logprob : logprobs)
    total += result_.choice_probs.emplace_back(math::exp(logprob - *best));
  for (double& probability : result_.choice_probs) probability /= total;

  const auto winner = static_cast<size_t>(best - logprobs.begin());
  result_.text = plan_->request.choices[winner];
  result_.token_ids = plan_->choices[winner];
  result_.logprobs =
      choices_.empty() ? std::vector{result_.choice_logprobs[winner]} : choices_[winner]->logprobs();
  result_.logprobs.resize(result_.token_ids.size());
  result_.stopped = true;
}

// Only now is it known which text a reader is to see, and which beam's alternatives count, so it runs again.
void Answer::revisit_winner() {
  if (search_ && plan_->request.logprobs && !result_.token_ids.empty())
    add<Listing>(*plan_, prompt_and_output(), plan_->start().size(), winner_scores_,
                 Hooks{winner_hooks_.editor});
  if (winner_hooks_.reader) add(prompt_and_output(), winner_hooks_).source = plan_->source();
  winner_hooks_ = {};
}

Result Answer::take_new() {
  if (echoing_ != nullptr && !echoing_->finished()) return {};
  const std::string_view text = generation_ != nullptr ? generation_->settled_text() : result_.text;
  // A token that a schema forced has its log-probability a step later.
  const size_t end = plan_->request.logprobs ? result_.logprobs.size() : result_.token_ids.size();
  const size_t begin = std::exchange(taken_tokens_, end);
  const auto part = [&](const auto& all) {
    return std::vector(all.data() + std::min(begin, all.size()), all.data() + std::min(end, all.size()));
  };
  return {std::string(text.substr(std::exchange(taken_bytes_, text.size()))), part(result_.token_ids),
          result_.stopped, part(result_.logprobs), part(result_.top_logprobs)};
}

const Result& Answer::result() const {
  check();
  return result_;
}

std::vector<TokenId> Answer::prompt_and_output() const {
  const std::vector<TokenId>& output = result().token_ids;
  return plan_->masks.empty() ? joined(plan_->start(), output) : plan_->start();
}

Json Answer::to_json() const {
  const Result& found = result();
  const Request& request = plan_->request;
  Json line;
  line["text"] = found.text;
  line["token_ids"] = found.token_ids;
  line["finish_reason"] = found.stopped ? "stop" : "length";
  line["prompt_tokens"] = plan_->prompt.ids.size();
  if (request.samples > 1) line["sample"] = sample_;
  line["seed"] = seed_;
  if (found.beam_score) line["beam_score"] = *found.beam_score;
  if (!plan_->masks.empty()) line["filled"] = filled_text(*plan_, found.token_ids);
  if (request.json_schema) line["json"] = parse_exact_json(found.text);
  for (size_t i = 0; i < found.choice_probs.size(); ++i)
    line["choice_probs"][request.choices[i]] = found.choice_probs[i];
  if (request.logprobs) line["logprobs"] = found.logprobs;
  if (request.logprobs.value_or(0) == 0) return line;

  Json& top = line["top_logprobs"] = Json::array();
  for (const auto& alternatives : found.top_logprobs) {
    Json& list = top.emplace_back(Json::array());
    for (const auto [id, logprob] : alternatives) {
      list.push_back(
          {{"id", id}, {"token", show_stray_bytes(plan_->model->tokenizer.bytes(id))}, {"logprob", logprob}});
    }
  }
  return line;
}

}  // namespace attn_run
