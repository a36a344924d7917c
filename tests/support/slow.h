// The kernels' slow twins: plain f64 loops, written from the formulas and the documented layouts.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "attn_run/base/tensor.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run::test::slow {

using Vector = std::vector<double>;

inline double half_at(const std::byte* at) {
  float value = 0;
  widen(DType::f16, {at, 2}, {&value, 1});
  return value;
}

// From the account at the top of coded_panel.h, and none of its code.
inline double coded_weight(const CodeLayout& layout, const std::byte* panel, size_t input, size_t lane) {
  const size_t kinds = layout.has_minimum ? 2 : 1;
  const size_t multiples = layout.block == 256 ? 32 / layout.group : 0;
  const size_t group_bytes = 64 * kinds * multiples + 256 * layout.bits;
  const std::byte* block = panel + input / layout.block * (128 * kinds + layout.block / 32 * group_bytes);
  const std::byte* group = block + 128 * kinds + input % layout.block / 32 * group_bytes;
  const auto scale = [&](size_t kind) {
    const size_t index = kind * multiples + input % 32 / layout.group;
    return half_at(block + 128 * kind + 2 * lane) *
           (multiples > 0 ? static_cast<int8_t>(group[64 * index + lane]) : 1);
  };
  const auto bits = [&](size_t lowest, size_t width) {
    const size_t bit = input % 32 / 4 * width;
    const auto byte =
        static_cast<int>(group[64 * kinds * multiples + 256 * (lowest + bit / 8) + 4 * lane + input % 4]);
    return (byte >> bit % 8) % (1 << width) << lowest;
  };
  const size_t low = std::bit_floor(layout.bits);
  const int code = bits(0, low) + (low < layout.bits ? bits(low, layout.bits - low) : 0);
  return scale(0) * ((layout.has_levels ? code_levels[code] : code) - layout.centre) -
         (layout.has_minimum ? scale(1) : 0);
}

// Each value as the nearest multiple of the greatest one's 127th.
inline void round_to_bytes(std::span<double> values) {
  double unit = 1e-30;
  for (const double value : values) unit = std::max(unit, std::abs(value) / 127);
  for (double& value : values) value = std::nearbyint(value / unit) * unit;
}

// The number that a panel holds, before any scale or rotation.
inline double stored_weight(const Linear& linear, size_t input, size_t column) {
  const std::byte* panel = linear.panel(column / panel_width);
  const size_t lane = column % panel_width;
  if (is_coded(linear.format)) return coded_weight(coded_panel(linear.format).layout, panel, input, lane);
  if (linear.format == PanelFormat::q8)
    return static_cast<int8_t>(panel[(input / 4 * panel_width + lane) * 4 + input % 4]);
  if (linear.format == PanelFormat::q4) {
    const auto* group = reinterpret_cast<const uint8_t*>(panel) +
                        input / group_inputs * panel_bytes(linear.format, group_inputs);
    const int codes = group[panel_width + (input % group_inputs / 8 * panel_width + lane) * 4 + input % 4];
    return q4_value(input % 8 < 4 ? codes % 16 : codes / 16, group[lane]);
  }
  const DType type = linear.format == PanelFormat::f32   ? DType::f32
                     : linear.format == PanelFormat::f16 ? DType::f16
                                                         : DType::bf16;
  float weight = 0;
  widen(type, {panel + (input * panel_width + lane) * size_of(type), size_of(type)}, {&weight, 1});
  return weight;
}

// y = x W + bias. For a quantized matrix, x is first rounded as linear.h says.
struct Dense {
  Linear linear;
  std::vector<Vector> columns;

  explicit Dense(const Linear& stored) : linear(stored), columns(linear.outputs, Vector(linear.inputs)) {
    for (size_t index = 0; index < linear.outputs; ++index) {
      const double scale = is_rotated(linear.format) ? linear.scales[index] : 1;
      for (size_t i = 0; i < linear.inputs; ++i) columns[index][i] = stored_weight(linear, i, index) * scale;
    }
  }

  Vector operator()(Vector x) const {
    if (is_coded(linear.format)) {
      const size_t run = coded_panel(linear.format).layout.name == "Q8_0" ? 16 : 32;
      for (size_t i = 0; i < x.size(); i += run) round_to_bytes({&x[i], run});
    }
    if (is_rotated(linear.format)) {
      for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] * linear.gains[i] + linear.shifts[i];
      x = hadamard(x);
      round_to_bytes(x);
    }
    Vector y(linear.bias, linear.bias + linear.outputs);
    for (size_t index = 0; index < y.size(); ++index)
      y[index] += dot(x.data(), columns[index].data(), x.size());
    return y;
  }

  // As an embedding: with the rotation and the gains undone.
  Vector column(size_t index) const {
    if (!is_rotated(linear.format)) return columns[index];
    Vector weights = hadamard(columns[index]);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] *= linear.gains[i];
    return weights;
  }

  static double dot(const double* a, const double* b, size_t size) {
    return std::inner_product(a, a + size, b, 0.0);
  }

  static Vector hadamard(const Vector& x) {
    Vector y(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      const double* block = &x[i / 64 * 64];
      double sum = 0;
      for (size_t j = 0; j < std::min<size_t>(x.size(), 64); ++j)
        sum += __builtin_parityl(i & j) != 0 ? -block[j] : block[j];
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
