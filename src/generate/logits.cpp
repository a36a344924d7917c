#include "attn_run/generate/logits.h"

#include <algorithm>
#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {

void check_logits(const Kernels& kernels, std::span<const float> logits, size_t position) {
  if (std::isfinite(kernels.sum(logits))) return;
  fail("the model's numbers are not finite at position {}: its weights are damaged, or they overflow f32",
       position);
}

TokenId best_token(const Kernels& kernels, std::span<const float> logits) {
  return static_cast<TokenId>(kernels.find_at_least(logits, kernels.maximum(logits)));
}

std::vector<TokenId> best_tokens(const Kernels& kernels, std::span<const float> logits, size_t count) {
  const auto better = [&](TokenId a, TokenId b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  // Candidates gather until there are twice too many. The best half then sets the bar for the next.
  std::vector<TokenId> best;
  const auto keep_best = [&] {
    std::nth_element(best.begin(), best.begin() + static_cast<ptrdiff_t>(count - 1), best.end(), better);
    best.resize(count);
  };
  count = std::min(count, logits.size());
  if (count == 0) return best;
  float bar = -INFINITY;
  for (size_t id = 0; (id += kernels.find_at_least(logits.subspan(id), bar)) < logits.size(); ++id) {
    best.push_back(static_cast<TokenId>(id));
    if (best.size() < 2 * count) continue;
    keep_best();
    bar = std::nextafter(logits[best.back()], INFINITY);
  }
  keep_best();
  std::ranges::sort(best, better);
  return best;
}

double log_normalizer(const Kernels& kernels, std::span<const float> logits) {
  const float top = kernels.maximum(logits);
  return top + math::log(kernels.exponentiate(logits, top, 1, nullptr));
}

double kl_divergence(const Kernels& kernels, std::span<const float> truth, std::span<const float> logits) {
  const TokenId top = best_token(kernels, truth);
  std::vector<float> terms(padded(truth.size()));
  const float total = kernels.exponentiate(truth, truth[top], 1, terms.data());
  // Centred, so that the terms are small and their f32 sum keeps its digits.
  const float centre = truth[top] - logits[top];
#pragma omp simd
  for (size_t i = 0; i < truth.size(); ++i) terms[i] *= truth[i] - logits[i] - centre;
  return static_cast<double>(kernels.sum(terms)) / total + centre + log_normalizer(kernels, logits) -
         (truth[top] + math::log(total));
}

}  // namespace attn_run
