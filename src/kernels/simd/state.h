// The arithmetic of layers that carry a state from token to token. Each takes its rows one after the other,
// so a prompt and a generated text give the same bits.
#pragma once

#include "activation.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

inline void gate(const float* values, const float* gates, size_t count, Activation activation, float* out) {
  with_activation(activation, [&](auto activate) ATTN_RUN_LAMBDA {
    for (size_t i = 0; i < count; i += lanes) store(load(values + i) * activate(load(gates + i)), out + i);
  });
}

inline void convolve(ConstRows taps, float* history, Rows values, Activation activation) {
  const size_t columns = values.columns;
  for (size_t r = 0; r < values.rows; ++r) {
    for (size_t i = 0; i < columns; i += panel_width) {
      Line newer = Line::from(&values[r][i]);
      Line sum = Line::from(&taps[taps.rows - 1][i]);
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) sum.vectors[v] *= newer.vectors[v];
      for (size_t tap = taps.rows - 1; tap-- > 0;) {
        const Line older = Line::from(history + tap * columns + i);
        newer.save(history + tap * columns + i);
        ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
          sum.vectors[v] = fused(older.vectors[v], load(&taps[tap][i + v * lanes]), sum.vectors[v]);
          newer.vectors[v] = older.vectors[v];
        }
      }
      sum.save(&values[r][i]);
    }
  }
  if (activation == Activation::none) return;
  with_activation(activation, [&](auto activate) ATTN_RUN_LAMBDA {
    for (size_t r = 0; r < values.rows; ++r) {
      for (size_t i = 0; i < columns; i += lanes) store(activate(load(&values[r][i])), &values[r][i]);
    }
  });
}

// log(1 + e^x) is max(x, 0) + log(1 + y) with y = e^-|x|, and that is 2 atanh(u) with u = y / (2 + y) <= 1/3.
HWY_INLINE Floats softplus(Floats x) {
  const Floats y = exp2(hn::Abs(x) * all(-log2_e));
  const Floats u = y / (all(2) + y);
  const Floats series = polynomial(u * u, 2.F / 13, 2.F / 11, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2.F);
  return fused(u, series, hn::IfThenZeroElse(x < all(0), x));
}

inline void delta_gates(float* betas, float* decays, const float* rates, size_t count) {
  for (size_t i = 0; i < count; i += lanes) {
    store(sigmoid(load(betas + i)), betas + i);
    store(exp2(load(rates + i) * softplus(load(decays + i)) * all(log2_e)), decays + i);
  }
}

// The columns of S do not meet, so a strip of them stays in the first-level cache while all the rows go by.
// One pass over it updates it, reads the output, and finds k S for the next row.
inline void delta_rule(const DeltaRule& rule) {
  using Strip = LineOf<4 * lanes>;
  constexpr size_t width = Strip::size * lanes;
  const size_t depth = rule.k.columns;
  for (size_t column = 0; column < rule.v.columns; column += width) {
    float* const state = rule.state + column * depth;
    Strip recalled;
    ATTN_RUN_UNROLL for (Floats& x : recalled.vectors) x = all(0);
    for (size_t i = 0; i < depth; ++i) {
      ATTN_RUN_UNROLL for (size_t v = 0; v < Strip::size; ++v) {
        __builtin_prefetch(state + (depth + i) * width + v * lanes, 0, 2);
        recalled.vectors[v] =
            fused(all(rule.k[0][i]), load(state + i * width + v * lanes), recalled.vectors[v]);
      }
    }
    for (size_t r = 0; r < rule.v.rows; ++r) {
      const Floats decay = all(rule.decays[r][0]);
      const float* q = rule.q[r].data();
      const float* k = rule.k[r].data();
      const float* next_k = rule.k[std::min(r + 1, rule.v.rows - 1)].data();
      Strip change = Strip::from(&rule.v[r][column]);
      Strip out;
      ATTN_RUN_UNROLL for (size_t v = 0; v < Strip::size; ++v) {
        change.vectors[v] = (change.vectors[v] - decay * recalled.vectors[v]) * all(rule.betas[r][0]);
        out.vectors[v] = recalled.vectors[v] = all(0);
      }
      for (size_t i = 0; i < depth; ++i) {
        const Floats key = all(k[i]);
        const Floats query = all(q[i]);
        const Floats next_key = all(next_k[i]);
        ATTN_RUN_UNROLL for (size_t v = 0; v < Strip::size; ++v) {
          float* cell = state + i * width + v * lanes;
          const Floats s = fused(key, change.vectors[v], decay * load(cell));
          store(s, cell);
          out.vectors[v] = fused(query, s, out.vectors[v]);
          recalled.vectors[v] = fused(next_key, s, recalled.vectors[v]);
        }
      }
      out.save(&rule.out[r][column]);
    }
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
