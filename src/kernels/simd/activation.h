#pragma once

#include "vectors.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// x / (1 + 2^power), finite for any finite x.
HWY_INLINE Floats logistic_times(Floats x, Floats power) {
  return x / (all(1) + exp2(hn::Min(power, all(126))));
}

// x times the normal distribution function, by Abramowitz and Stegun's formula 7.1.26 for erf.
HWY_INLINE Floats gelu_erf(Floats x) {
  const Floats t = all(1) / fused(hn::Abs(x), all(0.3275911F / std::numbers::sqrt2_v<float>), all(1));
  const Floats series = polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F);
  const Floats tail = all(0.5F) * t * series * exp2(x * x * all(-0.5F * log2_e));
  return x * hn::IfThenElse(x < all(0), tail, all(1) - tail);
}

// cap * tanh(x / cap)
HWY_INLINE Floats capped(Floats x, float cap) {
  const Floats decay = exp2(hn::Abs(x) * all(-2 * log2_e / cap));
  return hn::CopySign(all(cap) * (all(1) - decay) / (all(1) + decay), x);
}

HWY_INLINE Floats sigmoid(Floats x) { return logistic_times(all(1), x * all(-log2_e)); }

// The distribution function is a minimax polynomial up to 4, and 0 or 1 beyond.
HWY_INLINE Floats gelu_rough(Floats x) {
  const Floats near = hn::Min(hn::Max(x, all(-4)), all(4));
  const Floats series = polynomial(near * near, 2.25886795e-08F, -1.58885423e-06F, 4.77644981e-05F,
                                   -0.00081219426F, 0.00876372863F, -0.0645545044F, 0.397870337F);
  return x * fused(near, series, all(0.5F));
}

// Calls use(f) with the activation as a function of a vector, so that a loop within `use` has no choice to
// make.
template <class Use>
HWY_INLINE void with_activation(Activation activation, Use use) {
  // (1 + tanh(u)) / 2 is the logistic function of 2 u, and GELU's u is sqrt(2 / pi) (x + 0.044715 x^3).
  static constexpr float gelu_slope = -2 * 0.7978845608F * log2_e;
  switch (activation) {
    case Activation::none: return use([](Floats x) ATTN_RUN_LAMBDA { return x; });
    case Activation::relu:
      return use([](Floats x) ATTN_RUN_LAMBDA { return hn::IfThenZeroElse(x < all(0), x); });
    case Activation::gelu_tanh:
      return use([](Floats x) ATTN_RUN_LAMBDA {
        return logistic_times(x, x * polynomial(x * x, 0.044715F * gelu_slope, gelu_slope));
      });
    case Activation::gelu_erf: return use([](Floats x) ATTN_RUN_LAMBDA { return gelu_erf(x); });
    case Activation::silu:
      return use([](Floats x) ATTN_RUN_LAMBDA { return logistic_times(x, x * all(-log2_e)); });
    case Activation::tanh: return use([](Floats x) ATTN_RUN_LAMBDA { return capped(x, 1); });
    case Activation::sigmoid: return use([](Floats x) ATTN_RUN_LAMBDA { return sigmoid(x); });
    case Activation::gelu_rough: return use([](Floats x) ATTN_RUN_LAMBDA { return gelu_rough(x); });
  }
}

inline void soft_cap(float* values, size_t count, float cap) {
  for (size_t i = 0; i < count; i += lanes) store(capped(load(values + i), cap), values + i);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
