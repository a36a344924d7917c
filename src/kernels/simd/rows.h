// Work along one row: norms, rotary positions, and the passes over logits.
#pragma once

#include "vectors.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

inline float sum(std::span<const float> values) {
  Sum total;
  for_each_vector(values, 0,
                  [&](size_t part, size_t /*index*/, Floats x) ATTN_RUN_LAMBDA { total.add(part, x); });
  return total.total();
}

inline float maximum(std::span<const float> values) {
  Floats top = all(-infinity);
  // A line is first reduced on its own, so that the loop does not wait on `top`.
  for (; values.size() >= panel_width; values = values.subspan(panel_width)) {
    Line line = Line::from(values.data());
    ATTN_RUN_UNROLL for (size_t v = 1; v < Line::size; ++v) line.vectors[0] =
        hn::Max(line.vectors[0], line.vectors[v]);
    top = hn::Max(top, line.vectors[0]);
  }
  for_each_vector(values, -infinity, [&](size_t /*part*/, size_t /*index*/, Floats x) ATTN_RUN_LAMBDA {
    top = hn::Max(top, x);
  });
  return greatest_lane(top);
}

inline size_t find_at_least(std::span<const float> values, float threshold) {
  size_t i = 0;
  while (i + lanes <= values.size() && hn::AllFalse(floats, load(&values[i]) >= all(threshold))) i += lanes;
  while (i < values.size() && !(values[i] >= threshold)) ++i;
  return i;
}

inline float exponentiate(std::span<const float> values, float top, float scale, float* out) {
  Sum total;
  for_each_vector(values, -infinity, [&](size_t part, size_t index, Floats x) ATTN_RUN_LAMBDA {
    const Floats term = exp2((x - all(top)) * all(scale * log2_e));
    total.add(part, term);
    if (out != nullptr) store(term, out + index);
  });
  return total.total();
}

inline void zero_below(std::span<float> values, float threshold) {
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) {
    const Floats x = load(&values[i]);
    store(hn::IfThenZeroElse(x < all(threshold), x), &values[i]);
  }
  for (; i < values.size(); ++i) values[i] = values[i] < threshold ? 0 : values[i];
}

// A row's sums are long chains of steps that wait for each other. So each loop takes a few rows one stage on,
// and the processor overlaps them.
inline void normalize(const Norm& norm, ConstRows in, Rows out) {
  constexpr size_t together = 8;
  const auto size = static_cast<float>(norm.size);
  const float* weight = norm.weight;
  const float* bias = norm.bias;
  for (size_t first = 0; first < in.rows; first += together) {
    const ConstRows rows = in.slice({first, std::min(first + together, in.rows)}).columns_from(0, norm.size);
    float means[together] = {};
    float scales[together];
    for (size_t r = 0; bias != nullptr && r < rows.rows; ++r) means[r] = sum(rows[r]) / size;
    for (size_t r = 0; r < rows.rows; ++r) {
      const Floats mean = all(means[r]);
      Sum squares;
      for_each_vector(rows[r], means[r], [&](size_t part, size_t /*index*/, Floats x) ATTN_RUN_LAMBDA {
        squares.add(part, (x - mean) * (x - mean));
      });
      const float variance = squares.total() / size;
      // An overflow must reach the logits as NaN, not turn the row to zeros.
      scales[r] = variance < infinity ? 1 / std::sqrt(variance + norm.epsilon) : not_a_number;
    }
    for (size_t r = 0; r < rows.rows; ++r) {
      const Floats mean = all(means[r]);
      const Floats scale = all(scales[r]);
      const float* from = rows[r].data();
      float* to = out[first + r].data();
      for (size_t i = 0, end = padded(norm.size); i < end; i += lanes)
        store(fused((load(from + i) - mean) * scale, load(weight + i),
                    bias != nullptr ? load(bias + i) : all(0)),
              to + i);
    }
  }
}

inline void rotate(float* head, const float* cos, const float* sin, size_t pairs) {
#pragma omp simd
  for (size_t i = 0; i < pairs; ++i) {
    const float a = head[i];
    const float b = head[i + pairs];
    head[i] = a * cos[i] - b * sin[i];
    head[i + pairs] = b * cos[i] + a * sin[i];
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
