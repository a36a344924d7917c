#include "draft_policy.h"

#include <algorithm>

namespace attn_run {
namespace {

constexpr double time_share = 0.015;     // of all time, that the account gains
constexpr double advance_share = 0.015;  // of the time still to come, that it may be overdrawn
constexpr double most_advance = 2;       // in plain steps, since a text may end long before its limit
constexpr double most_savings = 32;      // likewise
constexpr size_t longest_streak = 48;    // of steps with guesses, before a plain one is timed again

}  // namespace

void DraftPolicy::Average::add(double sample) {
  weight = std::min(weight + 1, 24.0);
  value += (sample - value) / weight;
}

size_t DraftPolicy::bucket(double confidence) {
  return std::min(static_cast<size_t>(confidence * 5), size_t{4});
}

size_t DraftPolicy::allowance(size_t sequences, size_t room) const {
  const double plain = plain_step_[sequences].value;
  if (plain == 0 || steps_since_plain_ >= longest_streak) return 0;
  const double funds = account_ + plain * std::min(advance_share * static_cast<double>(room), most_advance);
  const double spare = funds - cost_ratio_ * plain - row_cost(sequences);
  const double row = prompt_row_.weight > 0 ? prompt_row_.value : plain / 8;
  const size_t least = last_paid_ ? 2 * most_sequences : 0;  // enough to catch up with one step
  return std::max(least,
                  spare <= 0 ? 0 : 1 + static_cast<size_t>(std::min(spare / (cost_ratio_ * row), 1e9)));
}

double DraftPolicy::token_worth(size_t sequences) const {
  return plain_step_[sequences].value / static_cast<double>(sequences) /
         std::max(tokens_per_plain_step_.value, 1.0);
}

double DraftPolicy::row_cost(size_t sequences) const {
  return plain_step_[sequences].value * (extra_row_.weight > 0 ? std::max(extra_row_.value, 0.02) : 0.08);
}

bool DraftPolicy::is_worth_a_row(size_t sequences, double chance) const {
  return chance * token_worth(sequences) > row_cost(sequences);
}

bool DraftPolicy::is_worth_another_guess(size_t sequences, double chance) const {
  const double step = draft_step_.weight > 0 ? draft_step_.value : cost_ratio_ * plain_step_[sequences].value;
  return chance * any_chance_.value * token_worth(sequences) >
         step / static_cast<double>(sequences) + row_cost(sequences);
}

void DraftPolicy::note_guess(double confidence, bool right) {
  chances_[bucket(confidence)].add(right ? 1 : 0);
  any_chance_.add(right ? 1 : 0);
}

void DraftPolicy::note_step(const Step& step) {
  Average& plain = plain_step_[step.sequences];
  // A step with more rows that was faster shows the estimate to be too high.
  if (step.guesses == 0 || step.seconds < plain.value) {
    plain.weight = std::min(plain.weight, 3.0);
    plain.add(step.seconds);
  }
  steps_since_plain_ = step.guesses == 0 ? 0 : steps_since_plain_ + 1;
  const double rows_cost = step.guesses == 0 ? 0 : std::max(step.seconds - plain.value, 0.0);
  if (step.guesses > 0)
    extra_row_.add(std::min(rows_cost / plain.value / static_cast<double>(step.guesses), 1.0));

  const double saved_steps = static_cast<double>(step.right) / static_cast<double>(step.sequences);
  if (step.draft_seconds > 0)
    last_paid_ =
        saved_steps * plain.value > rows_cost + static_cast<double>(step.guesses) * draft_step_.value;
  account_ += (time_share + saved_steps) * plain.value - rows_cost - step.draft_seconds;
  account_ = std::min(account_, most_savings * plain.value);
  tokens_per_plain_step_.add((1 + saved_steps) * plain.value /
                             (plain.value + rows_cost + step.draft_seconds));
}

void DraftPolicy::note_other_step(size_t rows, double seconds) {
  account_ += time_share * seconds;
  if (rows >= 24) prompt_row_.add(seconds / static_cast<double>(rows));
}

}  // namespace attn_run
