#pragma once

#include <cmath>
#include <vector>

#include "attn_run/loader/pipeline.h"
#include "replay.h"

namespace attn_run {

// What tells how close a conversion of this model is.
enum class Measure {
  kl,           // of the distributions of tokens or labels
  cosine,       // of each text's pooled states
  correlation,  // of a single score, over the texts
};

Measure measure_of(const Config& config);

// The mean stands in for any pooling but `first` and `last`.
Pooling pooling_of(const Model& model);

// How a model's results differ from the original's.
class Closeness {
 public:
  // From finished replays of the same texts. An Error if a result is not finite.
  Closeness(Replay& original, Replay& other, const Compute& compute, Pooling pooling = Pooling::mean);

  // The mean KL divergence, or 1 less the cosine or the correlation.
  double distance() const;
  // The same as triage counts it, with no result as more than `cap`.
  double harm(double cap = INFINITY) const;
  // The share of positions at which both rank the same token or label first.
  double same_top() const;

 private:
  struct Difference {
    double distance = 0;
    double harm = distance;
    bool same_top = true;
  };

  void compare_states(const Replay& original, const Replay& other, Pooling pooling);
  void compare_scores(const std::vector<double>& truth, const std::vector<double>& scores);
  static Difference compare_logits(const Kernels& kernels, Head head, std::span<const float> truth,
                                   std::span<const float> logits);

  std::vector<Difference> differences_;
};

}  // namespace attn_run
