// The kernels' slow twins: plain f64 loops, written from the formulas and the documented layouts.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "attn_run/base/tensor.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run::test::slow {

using Vector = std::vector<double>;

// The number that a panel holds, before any scale or rotation.
inline double stored_weight(const Linear& linear, size_t input, size_t column) {
  const std::byte* panel = linear.panel(column / panel_width);
  const size_t lane = column % panel_width;
  if (linear.format == PanelFormat::q8)
    return static_cast<int8_t>(panel[(input / 4 * panel_width + lane) * 4 + input % 4]);
  if (linear.format == PanelFormat::q4) {
    const auto* group =
        reinterpret_cast<const uint8_t*>(panel) + input / q4_group * panel_bytes(linear.format, q4_group);
    const int codes = group[panel_width + (input % q4_group / 8 * panel_width + lane) * 4 + input % 4];
    return q4_value(input % 8 < 4 ? codes % 16 : codes / 16, group[lane]);
  }
  const DType type = linear.format == PanelFormat::f32   ? DType::f32
                     : linear.format == PanelFormat::f16 ? DType::f16
                                                         : DType::bf16;
  float weight = 0;
  widen(type, {panel + (input * panel_width + lane) * size_of(type), size_of(type)}, {&weight, 1});
  return weight;
}

// y = x W + bias, with any gains, shifts, rotation and scales folded in.
struct Dense {
  std::vector<Vector> columns;
  Vector bias;

  explicit Dense(const Linear& linear)
      : columns(linear.outputs, Vector(linear.inputs)), bias(linear.bias, linear.bias + linear.outputs) {
    for (size_t column = 0; column < linear.outputs; ++column) {
      Vector& weights = columns[column];
      for (size_t i = 0; i < linear.inputs; ++i) weights[i] = stored_weight(linear, i, column);
      if (!is_quantized(linear.format)) continue;
      weights = hadamard(weights);
      for (size_t i = 0; i < linear.inputs; ++i) {
        bias[column] += linear.shifts[i] * weights[i] * linear.scales[column];
        weights[i] *= static_cast<double>(linear.gains[i]) * linear.scales[column];
      }
    }
  }

  Vector operator()(const Vector& x) const {
    Vector y = bias;
    for (size_t column = 0; column < y.size(); ++column)
      y[column] += dot(x.data(), columns[column].data(), x.size());
    return y;
  }

  static double dot(const double* a, const double* b, size_t size) {
    return std::inner_product(a, a + size, b, 0.0);
  }

  static Vector hadamard(const Vector& x) {
    Vector y(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      const double* block = &x[i / 64 * 64];
      double sum = 0;
      for (size_t j = 0; j < 64; ++j) sum += __builtin_parityl(i & j) != 0 ? -block[j] : block[j];
      y[i] = sum;
    }
    return y;
  }
};

inline Vector normalized(const Norm& norm, Vector x) {
  if (!norm) return x;
  const auto size = static_cast<double>(norm.size);
  const double mean = norm.bias != nullptr ? std::accumulate(x.data(), x.data() + norm.size, 0.0) / size : 0;
  for (double& value : x) value -= mean;
  const double deviation = std::sqrt(Dense::dot(x.data(), x.data(), norm.size) / size + norm.epsilon);
  for (size_t i = 0; i < x.size(); ++i)
    x[i] = x[i] / deviation * norm.weight[i] + (norm.bias != nullptr ? norm.bias[i] : 0);
  return x;
}

inline double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::relu: return std::max(x, 0.0);
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::silu: return x / (1 + std::exp(-x));
    default: return x;
  }
}

inline Vector softmax(Vector scores) {
  const double top = *std::ranges::max_element(scores);
  for (double& score : scores) score = std::exp(score - top);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

}  // namespace attn_run::test::slow
