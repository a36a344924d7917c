#include "attn_run/generate/answer.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/math.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/logits.h"
#include "generation.h"

namespace attn_run {
namespace {

// Scores a prompt. Its generation follows, and finds the prompt in the prefix cache.
class Echoing final : public Scoring {
 public:
  Echoing(const Plan& plan, Result& echo, Hooks own)
      : Scoring(plan.prompt.ids, 1, std::move(own)), alternatives_(*plan.request.logprobs), echo_(echo) {
    echo.token_ids = targets();
    echo.logprobs.resize(targets().size());
    echo.top_logprobs.resize(targets().size());
  }

 private:
  void observe(size_t index, std::span<const float> logits, const Kernels& kernels) override {
    const double normalizer = log_normalizer(kernels, logits);
    echo_.logprobs[index] = logprobs()[index];
    for (const TokenId id : best_tokens(kernels, logits, alternatives_))
      echo_.top_logprobs[index].push_back({id, logits[id] - normalizer});
  }

  size_t alternatives_;
  Result& echo_;
};

}  // namespace

Answer::Answer(std::shared_ptr<const Plan> plan, uint64_t seed, size_t sample, Hooks hooks)
    : plan_(std::move(plan)), seed_(plan_->sample_seed(seed, sample)), sample_(sample) {
  if (plan_->request.echo && plan_->request.logprobs && plan_->prompt.ids.size() > 1)
    echoing_ = &add<Echoing>(*plan_, echo_, Hooks{hooks.editor});
  for (const std::vector<TokenId>& choice : plan_->choices) {
    std::vector<TokenId> tokens = joined(plan_->prompt.ids, choice);
    if (plan_->end_of_turn) tokens.push_back(*plan_->end_of_turn);
    choices_.push_back(&add<Scoring>(std::move(tokens), plan_->prompt.ids.size(), Hooks{hooks.editor}));
  }
  if (choices_.empty()) {
    generation_ = &add<Generation>(*plan_, seed_, result_, std::move(hooks));
  } else {
    winner_hooks_ = std::move(hooks);
  }
}

void Answer::conclude() {
  if (generation_ != nullptr) return generation_->check_complete();
  if (!result_.stopped) choose();
}

void Answer::choose() {
  std::vector<double> logprobs = result_.choice_logprobs = choice_logprobs(choices_);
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
  result_.logprobs = choices_[winner]->logprobs();
  result_.logprobs.resize(result_.token_ids.size());
  result_.stopped = true;
  // Only now is it known which text a reader is to see, so that one runs once more.
  if (winner_hooks_.reader) add(prompt_and_output(), std::move(winner_hooks_));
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
  return joined(plan_->prompt.ids, result().token_ids);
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
