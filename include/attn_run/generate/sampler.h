#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "attn_run/base/token.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// In the order in which they apply.
struct Sampling {
  std::map<TokenId, float> logit_bias;
  double repetition_penalty = 1;  // once per distinct token of prompt and output
  double presence_penalty = 0;    // once per distinct token of the output
  double frequency_penalty = 0;   // for each use in the output
  double temperature = 0;         // 0 is greedy, and ignores the rest
  size_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
};

// Picks one sequence's tokens. The noise at a position depends on the seed and that position alone.
class Sampler {
 public:
  // `sampling` must outlive the sampler.
  Sampler(const Sampling& sampling, uint64_t seed, std::span<const TokenId> prompt);

  // `logits` is a row of the decoder's, and is overwritten.
  TokenId pick(const Kernels& kernels, std::span<float> logits, size_t position) const;

  // How many of a row's greatest logits decide the pick, unless all may.
  std::optional<size_t> choices() const;

  // Notes a token of the output, for the penalties.
  void accept(TokenId token);

  // The bias and the penalties alone.
  void adjust(std::span<float> logits) const;

 private:
  const Sampling& sampling_;
  uint64_t seed_;
  bool penalizes_;
  std::unordered_map<TokenId, size_t> uses_;  // in the output; 0 for a token of the prompt alone
};

}  // namespace attn_run
