#pragma once

#include <cstddef>
#include <cstdint>

#include "attn_run/base/matrix.h"
#include "attn_run/kernels/coded_panel.h"

namespace attn_run {

// The most rows that one pass over a panel serves.
inline constexpr size_t tile_rows = 6;

constexpr size_t padded(size_t size) { return round_up(size, panel_width); }

// A panel's bytes, the same on every CPU:
//   f32, f16, bf16  [inputs][64]
//   q8              [inputs / 4][64][4], signed, within +-127
//   q4              per 32 inputs: a grid per column, [64], then codes [4][64][4]. A byte's low half is one
//                   input's code, its high half that of the input four later. See q4_value.
//   coded + i       the codes of code_layouts[i]; see CodedPanel
enum class PanelFormat : uint8_t { f32, f16, bf16, q8, q4, coded };

// The q8 weight that a code from 0 to 15 stands for. The low half of `grid` is its step less one, and the
// high half says where 0 lies, in quarter steps from code 5.5. A grid's values must stay within +-127.
constexpr int q4_value(int code, int grid) {
  const int step = grid % 16 + 1;
  return code * step - (22 + grid / 16) * step / 4;
}

constexpr bool is_quantized(PanelFormat format) { return format >= PanelFormat::q8; }
constexpr bool is_coded(PanelFormat format) { return format >= PanelFormat::coded; }
// Our own quantized formats.
constexpr bool is_rotated(PanelFormat format) { return is_quantized(format) && !is_coded(format); }

// Between a coded format and its index in code_layouts.
constexpr PanelFormat coded_format(size_t index) {
  return static_cast<PanelFormat>(static_cast<size_t>(PanelFormat::coded) + index);
}
constexpr size_t layout_index(PanelFormat format) {
  return static_cast<size_t>(format) - static_cast<size_t>(PanelFormat::coded);
}
constexpr CodedPanel coded_panel(PanelFormat format) { return {code_layouts[layout_index(format)]}; }

constexpr size_t panel_bytes(PanelFormat format, size_t inputs) {
  if (is_coded(format)) return coded_panel(format).block_at(inputs);
  const size_t weights = inputs * panel_width;
  switch (format) {
    case PanelFormat::f32: return weights * 4;
    case PanelFormat::q8: return weights;
    case PanelFormat::q4: return weights / 2 + weights / group_inputs;
    default: return weights * 2;
  }
}

// y = x W + bias, as a view of 64-byte aligned arrays. Both sizes are padded.
struct Linear {
  PanelFormat format = PanelFormat::f32;
  size_t inputs = 0;
  size_t outputs = 0;
  const std::byte* panels = nullptr;
  const float* bias = nullptr;  // [outputs]

  // Rotated formats only. The input becomes hadamard(x * gains + shifts) in int8, and W holds the inverse.
  const float* gains = nullptr;   // [inputs]
  const float* shifts = nullptr;  // [inputs]
  const float* scales = nullptr;  // [outputs], what one unit of a column is worth
  const int32_t* sums = nullptr;  // [outputs], of each column's int8 weights

  const std::byte* panel(size_t index) const { return panels + index * panel_bytes(format, inputs); }
  size_t bytes() const { return outputs / panel_width * panel_bytes(format, inputs); }
};

// gelu_rough is gelu_erf to 2e-4, in half the time.
enum class Activation { none, relu, gelu_tanh, gelu_erf, silu, tanh, sigmoid, gelu_rough };

// What becomes of y on its way to the output.
struct Epilogue {
  Activation activation = Activation::none;
  // A panel holds 32 gate columns, then their 32 up columns, and gives activation(gate) * up.
  bool gated = false;
  // Add to what the output holds.
  bool add = false;
};

}  // namespace attn_run
