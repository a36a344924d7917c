#include "attn_run/generate/sampler.h"

#include <algorithm>
#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

// Tokens' weights, with a sum per block so that a draw adds up only one block one by one.
class Urn {
 public:
  Urn(const Kernels& kernels, std::span<float> weights) : kernels_(kernels), weights_(weights) { add_up(); }

  double total() const { return total_; }

  void drop_below(float weight) {
    kernels_.zero_below(weights_, weight);
    add_up();
  }

  // Leaves only the tokens that rank before this one.
  void keep_before(TokenId token) {
    const float weight = weights_[token];
    kernels_.zero_below(weights_.first(token), weight);
    kernels_.zero_below(weights_.subspan(token), std::nextafter(weight, INFINITY));
    add_up();
  }

  // `fraction` is in [0, 1).
  TokenId draw(double fraction) const {
    double rest = fraction * total_;
    const size_t block = locate(sums_, rest);
    return static_cast<TokenId>(block * block_size + locate(weights_of(block), rest));
  }

 private:
  static constexpr size_t block_size = 512;

  // The entry in which `rest` falls, or after rounding errors the last that has weight.
  static size_t locate(std::span<const float> weights, double& rest) {
    size_t found = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == 0) continue;
      found = i;
      if (rest < weights[i]) return found;
      rest -= weights[i];
    }
    rest = INFINITY;
    return found;
  }

  std::span<const float> weights_of(size_t block) const {
    return weights_.subspan(block * block_size, std::min(block_size, weights_.size() - block * block_size));
  }

  void add_up() {
    sums_.resize(divide_up(weights_.size(), block_size));
    total_ = 0;
    for (size_t block = 0; block < sums_.size(); ++block)
      total_ += sums_[block] = kernels_.sum(weights_of(block));
  }

  const Kernels& kernels_;
  std::span<float> weights_;
  std::vector<float> sums_;
  double total_ = 0;
};

}  // namespace

Sampler::Sampler(const Sampling& sampling, uint64_t seed, std::span<const TokenId> prompt)
    : sampling_(sampling),
      seed_(seed),
      penalizes_(sampling.repetition_penalty != 1 || sampling.presence_penalty != 0 ||
                 sampling.frequency_penalty != 0) {
  if (sampling.repetition_penalty == 1) return;
  for (const TokenId token : prompt) uses_[token] = 0;
}

std::optional<size_t> Sampler::choices() const {
  constexpr double flattening_temperature = 100;  // past which unlike logits may get one weight, and tie
  if (penalizes_ || !sampling_.logit_bias.empty()) return std::nullopt;
  if (sampling_.temperature == 0) return 1;
  if (sampling_.top_k == 0 || sampling_.temperature > flattening_temperature) return std::nullopt;
  return sampling_.top_k;
}

void Sampler::accept(TokenId token) {
  if (penalizes_) ++uses_[token];
}

void Sampler::adjust(std::span<float> logits) const {
  for (const auto& [token, bias] : sampling_.logit_bias) logits[token] += bias;
  const auto repetition = static_cast<float>(sampling_.repetition_penalty);
  for (const auto& [token, uses] : uses_) {
    float& logit = logits[token];
    logit = logit > 0 ? logit / repetition : logit * repetition;
    if (uses == 0) continue;
    logit -= static_cast<float>(sampling_.presence_penalty +
                                sampling_.frequency_penalty * static_cast<double>(uses));
  }
}

TokenId Sampler::pick(const Kernels& kernels, std::span<float> logits, size_t position) const {
  adjust(logits);
  const float top = kernels.maximum(logits);
  if (!std::isfinite(top)) fail("the logit bias leaves no token to choose at position {}", position);
  if (sampling_.temperature == 0) return static_cast<TokenId>(kernels.find_at_least(logits, top));

  // The best token weighs 1.
  const std::span<float> weights = logits;
  kernels.exponentiate(logits, top, static_cast<float>(std::min(1 / sampling_.temperature, 1e30)),
                       weights.data());
  if (sampling_.top_k != 0)
    kernels.zero_below(weights, weights[best_tokens(kernels, weights, sampling_.top_k).back()]);
  Urn urn(kernels, weights);
  const double nucleus = sampling_.top_p * urn.total();
  if (sampling_.min_p != 0) urn.drop_below(static_cast<float>(sampling_.min_p));

  // Top-p without sorting. A token is in the nucleus if those before it weigh less than the nucleus.
  // If it is not, neither is any after it, so draw again among those before.
  for (uint64_t round = 0;; ++round) {
    const TokenId token =
        urn.draw(static_cast<double>(random_bits(seed_, position << 32 | round) >> 11) * 0x1p-53);
    if (sampling_.top_p == 1) return token;
    urn.keep_before(token);
    if (urn.total() < nucleus || urn.total() == 0) return token;
  }
}

}  // namespace attn_run
