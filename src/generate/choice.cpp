#include "choice.h"

#include <algorithm>

#include "attn_run/base/math.h"

namespace attn_run {

bool Choice::advance(Runner& runner) {
  while (scorings_.size() < plan_->choices.size()) {
    std::vector<TokenId> tokens = prompt_and(scorings_.size());
    if (plan_->end_of_turn) tokens.push_back(*plan_->end_of_turn);
    runner.add(scorings_.emplace_back(std::move(tokens), plan_->prompt.ids.size()));
  }
  if (!std::ranges::all_of(scorings_, &Scoring::finished)) return false;
  if (std::ranges::any_of(scorings_, [](const Scoring& scoring) { return scoring.error.has_value(); }))
    return true;
  if (!result_.stopped) decide(runner);
  return !watched_ || watched_->finished;
}

const Result& Choice::result() const {
  for (const Scoring& scoring : scorings_) scoring.check();
  return result_;
}

std::vector<TokenId> Choice::prompt_and(size_t choice) const {
  std::vector<TokenId> tokens = plan_->prompt.ids;
  tokens.insert(tokens.end(), plan_->choices[choice].begin(), plan_->choices[choice].end());
  return tokens;
}

void Choice::decide(Runner& runner) {
  const std::vector<double> logprobs = choice_logprobs(scorings_);
  const auto best = std::ranges::max_element(logprobs);
  double total = 0;
  for (const double logprob : logprobs)
    total += result_.choice_probs.emplace_back(math::exp(logprob - *best));
  for (double& probability : result_.choice_probs) probability /= total;

  const auto winner = static_cast<size_t>(best - logprobs.begin());
  result_.text = plan_->request.choices[winner];
  result_.token_ids = plan_->choices[winner];
  result_.logprobs = scorings_[winner].logprobs();
  result_.logprobs.resize(result_.token_ids.size());
  result_.stopped = true;
  if (watcher_.hook != nullptr) runner.add(watched_.emplace(prompt_and(winner), watcher_));
}

}  // namespace attn_run
