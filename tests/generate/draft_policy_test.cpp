// The policy on made-up times: a plain step takes 1.
#include "generate/draft_policy.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/catch.h"

using namespace attn_run;

namespace {

struct Machine {
  double draft_step;
  double extra_row;
  double accuracy;
};

// The time for each of 400 tokens, if the draft model is always sure of itself.
double time_per_token(const Machine& machine) {
  constexpr size_t length = 400;
  DraftPolicy policy(machine.draft_step);
  std::mt19937 random(1);
  double time = 0;
  size_t tokens = 0;
  while (tokens < length) {
    DraftPolicy::Step step{.sequences = 1};
    bool goes_on = policy.allowance(1, length - tokens) > 0;
    for (double chance = 1; goes_on && step.guesses < 11;) {
      step.draft_seconds += machine.draft_step;
      policy.note_draft_step(machine.draft_step);
      chance *= policy.chance(1);
      if (!policy.is_worth_a_row(1, chance)) break;
      ++step.guesses;
      goes_on = policy.is_worth_another_guess(1, chance);
    }
    for (bool right = true; right && step.right < step.guesses; step.right += right ? 1 : 0) {
      right = static_cast<double>(random() % 1000) < 1000 * machine.accuracy;
      policy.note_guess(1, right);
    }
    step.seconds = 1 + machine.extra_row * static_cast<double>(step.guesses);
    policy.note_step(step);
    time += step.seconds + step.draft_seconds;
    tokens += 1 + step.right;
  }
  return time / static_cast<double>(tokens);
}

// The same for the best fixed number of guesses, by the sum of a geometric series.
double best_fixed_time(const Machine& machine) {
  double best = 1;
  for (int guesses = 1; guesses <= 11; ++guesses) {
    const double tokens = (1 - std::pow(machine.accuracy, guesses + 1)) / (1 - machine.accuracy);
    best = std::min(best, (1 + guesses * (machine.draft_step + machine.extra_row)) / tokens);
  }
  return best;
}

}  // namespace

TEST_CASE("a draft model that does not pay costs under 5%") {
  const Machine machine{GENERATE(0.02, 0.1, 0.5, 1.0), GENERATE(0.02, 0.3, 1.0), GENERATE(0.0, 0.1, 0.4)};
  CAPTURE(machine.draft_step, machine.extra_row, machine.accuracy);
  CHECK(time_per_token(machine) < 1.05);
}

TEST_CASE("one that pays gains nearly what the best fixed number of guesses would") {
  const Machine machine{GENERATE(0.02, 0.1), GENERATE(0.03, 0.2), GENERATE(0.7, 0.98)};
  CAPTURE(machine.draft_step, machine.extra_row, machine.accuracy);
  CHECK(time_per_token(machine) < 1.2 * best_fixed_time(machine));
}
