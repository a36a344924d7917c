// Decides when a draft model guesses, and how far.
//
// A right guess saves a step. Any guess costs a step of the draft model and one more row in the real one.
// Both costs differ between CPUs and models, and so does how often a guess is right, so all three are
// measured as the run goes. No result depends on any of it.
//
// An account bounds the harm that a poor draft model can do. It gains a small share of all the time that
// passes and what right guesses save, and it pays for guessing. While it is overdrawn, guessing goes on only
// for as long as each step's guesses pay for themselves.
#pragma once

#include <array>
#include <cstddef>

namespace attn_run {

// Times are in seconds. A plain step has a row for each of its sequences, and no guesses.
class DraftPolicy {
 public:
  static constexpr size_t most_sequences = 6;

  // `cost_ratio` is the draft model's size over the real one's.
  explicit DraftPolicy(double cost_ratio) : cost_ratio_(cost_ratio) {}

  // How many tokens of new text the draft model may read now, if there is `room` for so many more in the
  // output. 0 means no guessing in this step.
  size_t allowance(size_t sequences, size_t room) const;

  // That a guess is right, given the probability that the draft model gave it.
  double chance(double confidence) const { return chances_[bucket(confidence)].value; }
  // `chance` is that of a guess and all before it.
  bool is_worth_a_row(size_t sequences, double chance) const;
  bool is_worth_another_guess(size_t sequences, double chance) const;

  // Of a guess that was checked, with none wrong before it.
  void note_guess(double confidence, bool right);
  void note_draft_step(double seconds) { draft_step_.add(seconds); }

  struct Step {
    size_t sequences = 0;
    size_t guesses = 0;
    size_t right = 0;
    double seconds = 0;
    double draft_seconds = 0;
  };
  void note_step(const Step& step);
  // Of a step that read a prompt, or had guesses from elsewhere.
  void note_other_step(size_t rows, double seconds);

 private:
  // A mean that follows recent values.
  struct Average {
    void add(double sample);
    double value = 0;
    double weight = 0;
  };

  static size_t bucket(double confidence);
  double token_worth(size_t sequences) const;
  double row_cost(size_t sequences) const;

  double cost_ratio_;
  double account_ = 0;
  bool last_paid_ = false;  // the latest guesses saved more than they cost, apart from reading the text
  size_t steps_since_plain_ = 0;
  std::array<Average, most_sequences + 1> plain_step_;  // by their number
  Average extra_row_;                                   // as a share of a plain step
  Average prompt_row_;
  Average draft_step_;
  Average tokens_per_plain_step_{1, 1};  // what a sequence gains in that time, with guessing
  Average any_chance_{0.6, 4};
  std::array<Average, 5> chances_{{{0.25, 4}, {0.45, 4}, {0.6, 4}, {0.75, 4}, {0.92, 4}}};
};

}  // namespace attn_run
