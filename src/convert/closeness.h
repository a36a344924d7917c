#pragma once

#include <cmath>
#include <vector>

#include "replay.h"

namespace attn_run {

// How a model's predictions differ from the original's. A text's first position is left out: its activations
// are huge and cancel at the end, so its error would outweigh that of hundreds of others in so short a text.
class Closeness {
 public:
  // From finished replays of the same texts. An Error if a logit is not finite.
  Closeness(Replay& original, Replay& other, const Compute& compute);

  // The mean KL divergence, with no position counted as more than `cap`.
  double kl(double cap = INFINITY) const;
  // The share of positions at which both rank the same token first.
  double same_top() const;

 private:
  struct Position {
    double kl = 0;
    bool same_top = false;
  };

  std::vector<Position> positions_;
};

}  // namespace attn_run
