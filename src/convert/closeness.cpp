#include "closeness.h"

#include <algorithm>

#include "attn_run/generate/logits.h"

namespace attn_run {

Closeness::Closeness(Replay& original, Replay& other, const Compute& compute) {
  constexpr size_t logit_rows = 96;  // at a time
  const Kernels& kernels = *compute.kernels;
  const size_t length = original.texts().columns;
  std::vector<Position> all(original.tokens());
  for (size_t first = 0; first < all.size(); first += logit_rows) {
    const Range tokens{first, std::min(first + logit_rows, all.size())};
    const ConstRows truth = original.logits(tokens);
    const ConstRows logits = other.logits(tokens);
    parallel_for(compute.threads, tokens.size(), [&](size_t r) {
      for (const ConstRows rows : {truth, logits}) check_logits(kernels, rows[r], (first + r) % length);
      all[first + r] = {kl_divergence(kernels, truth[r], logits[r]),
                        best_token(kernels, truth[r]) == best_token(kernels, logits[r])};
    });
  }
  for (size_t index = 0; index < all.size(); ++index) {
    if (index % length > 0 || length == 1) positions_.push_back(all[index]);
  }
}

double Closeness::kl(double cap) const {
  double sum = 0;
  for (const Position& position : positions_) sum += std::min(position.kl, cap);
  return sum / static_cast<double>(positions_.size());
}

double Closeness::same_top() const {
  return static_cast<double>(std::ranges::count_if(positions_, &Position::same_top)) /
         static_cast<double>(positions_.size());
}

}  // namespace attn_run
