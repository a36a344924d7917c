#pragma once

#include "trial.h"

namespace attn_run::test {

struct Case {
  std::string name;
  Heads heads;
  void (*script)(Trial& trial);

  // Throws if the subject fails.
  void run(const Subject& subject) const {
    Trial trial(subject, heads);
    script(trial);
  }
};

// What every attention back end must pass.
std::vector<Case> attention_cases();

}  // namespace attn_run::test
