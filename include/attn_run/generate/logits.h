// Reading a row of logits. Nothing here sorts the vocabulary, and ties go to the lower id.
#pragma once

#include <span>
#include <vector>

#include "attn_run/base/token.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// An Error unless every logit is finite.
void check_logits(const Kernels& kernels, std::span<const float> logits, size_t position);

TokenId best_token(const Kernels& kernels, std::span<const float> logits);

// Best first.
std::vector<TokenId> best_tokens(const Kernels& kernels, std::span<const float> logits, size_t count);

// A token's log-probability is its logit minus this.
double log_normalizer(const Kernels& kernels, std::span<const float> logits);

// The KL divergence of the distribution of `logits` from that of `truth`, in nats.
double kl_divergence(const Kernels& kernels, std::span<const float> truth, std::span<const float> logits);

}  // namespace attn_run
