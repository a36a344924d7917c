// Rows times one panel of weights.
#pragma once

#include "activation.h"
#include "packing.h"
#include "tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

inline float quantize(const Linear& linear, const float* row, float* scratch, std::byte* out) {
  const auto balanced = [row, gains = linear.gains, shifts = linear.shifts](size_t i) ATTN_RUN_LAMBDA {
    return fused(load(row + i), load(gains + i), load(shifts + i));
  };
  return rotate_to_bytes(linear.inputs, balanced, input_offset, scratch, out);
}

// Calls write(y, out) for each of `rows`, with one panel's outputs from their finished sums, [rows][64].
template <class Scalar, class Write>
HWY_INLINE void for_each_output(const Product& product, size_t panel, Range rows, const Scalar* sums,
                                Write write) {
  constexpr bool quantized = std::is_same_v<Scalar, int32_t>;
  const Line bias = Line::from(product.linear->bias + panel * panel_width);
  const Line scales = quantized ? Line::from(product.linear->scales + panel * panel_width) : bias;
  const float* input_scales = product.input_scales;
  const size_t stride = product.output.stride;
  float* out = &product.output[rows.begin][panel * (product.epilogue.gated ? panel_width / 2 : panel_width)];
  for (size_t row = rows.begin; row < rows.end; ++row, sums += panel_width, out += stride) {
    Line y;
    ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
      if constexpr (quantized) {
        const Floats sum = hn::ConvertTo(floats, load(sums + v * lanes)) * all(input_scales[row]);
        y.vectors[v] = fused(sum, scales.vectors[v], bias.vectors[v]);
      } else {
        y.vectors[v] = load(sums + v * lanes) + bias.vectors[v];
      }
    }
    write(y, out);
  }
}

template <class Scalar>
HWY_NOINLINE void deliver(const Product& product, size_t panel, Range rows, const Scalar* sums) {
  const Activation activation = product.epilogue.activation;
  if (product.epilogue.gated) {
    for_each_output(product, panel, rows, sums, [=](const Line& y, float* out) ATTN_RUN_LAMBDA {
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size / 2; ++v) {
        store(activate(activation, y.vectors[v]) * y.vectors[v + Line::size / 2], out + v * lanes);
      }
    });
  } else if (product.epilogue.add) {
    for_each_output(product, panel, rows, sums, [](const Line& y, float* out) ATTN_RUN_LAMBDA {
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
        store(load(out + v * lanes) + y.vectors[v], out + v * lanes);
      }
    });
  } else {
    for_each_output(product, panel, rows, sums, [=](const Line& y, float* out) ATTN_RUN_LAMBDA {
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
        store(activate(activation, y.vectors[v]), out + v * lanes);
      }
    });
  }
}

// Continues the sums in `from`, whose rows are `from_stride` apart, into `to`, [rows][64].
template <class Panel, class Scalar = typename Panel::Scalar>
HWY_NOINLINE void accumulate(size_t rows, const TileWork& work, const Scalar* from, size_t from_stride,
                             Scalar* to) {
  tile_of<Panel>(
      rows, work,
      [=](size_t row, size_t column) ATTN_RUN_LAMBDA { return load(from + row * from_stride + column); },
      [=](size_t row, size_t column, typename Panel::Vector sums)
          ATTN_RUN_LAMBDA { store(sums, to + row * panel_width + column); });
}

// A few rows wait for memory, so each q4 weight is used as it arrives, and never stored.
inline void accumulate_q4(Matrix<const std::byte> input, const std::byte* panel, const int32_t* start,
                          int32_t* sums) {
  for (size_t r = 0; r < input.rows; ++r)
    std::memcpy(sums + r * panel_width, start, panel_width * sizeof(int32_t));
  for_each_q4(panel, input.columns,
              [=](size_t first, size_t column, const Q4Vectors& vectors) ATTN_RUN_LAMBDA {
                _Pragma("GCC unroll 1") for (size_t r = 0; r < input.rows; ++r) {
                  const auto* x = reinterpret_cast<const int32_t*>(&input[r][first]);
                  Ints sum = hn::Zero(ints);
                  ATTN_RUN_UNROLL for (size_t i = 0; i < Q4Vectors::steps; ++i) sum =
                      dot<true>(hn::Set(ints, x[i]), vectors.weights[i], sum);
                  store(load(sums + r * panel_width + column) + sum, sums + r * panel_width + column);
                }
              });
}

template <class Panel>
void multiply_as(const Product& product, size_t panel, Range rows, const std::byte* next,
                 std::byte* scratch) {
  using Scalar = typename Panel::Scalar;
  constexpr bool quantized = std::is_same_v<Scalar, int32_t>;
  constexpr size_t inputs_per_step = quantized ? 4 : 1;
  const Linear& linear = *product.linear;
  auto* const sums = reinterpret_cast<Scalar*>(scratch + slice_bytes);

  alignas(64) Scalar start[panel_width] = {};
  prefetch(linear.bias + (panel + 1) * panel_width, sizeof start);
  if constexpr (quantized) {
    prefetch(linear.scales + (panel + 1) * panel_width, sizeof start);
    prefetch(linear.sums + (panel + 1) * panel_width, sizeof start);
    for (size_t i = 0; i < panel_width; i += lanes)
      store(offset_correction(linear.sums + panel * panel_width + i), start + i);
    if (linear.format == PanelFormat::q4 && rows.size() <= tile_rows) {
      accumulate_q4(product.input.slice(rows), linear.panel(panel), start, sums);
      return deliver(product, panel, rows, sums);
    }
  }

  const size_t tiles = divide_up(rows.size(), tile_rows);
  constexpr size_t most_inputs = slice_bytes / (panel_width * Panel::column_bytes) * inputs_per_step;
  const size_t slice_inputs =
      round_up(divide_up(linear.inputs, divide_up(linear.inputs, most_inputs)), 16 * inputs_per_step);
  for (size_t first = 0; first < linear.inputs; first += slice_inputs) {
    const size_t inputs = std::min(slice_inputs, linear.inputs - first);
    const bool last = first + inputs == linear.inputs;
    const std::byte* slice = linear.panel(panel) + panel_bytes(linear.format, first);
    const size_t bytes = panel_bytes(linear.format, inputs);
    // One tile only waits for memory, and reads just ahead of itself. Several fetch the next slice together.
    const std::byte* ahead = tiles == 1 ? slice + 4096 : last ? next : slice + bytes;
    size_t pace = divide_up(256, tiles);
    if (linear.format == PanelFormat::q4) {
      expand_q4(std::exchange(slice, scratch), inputs, scratch);
      pace = divide_up(pace * 17, 32);
    }
    for (size_t row = rows.begin; row < rows.end; row += tile_rows, ahead += bytes / tiles) {
      const Range part{row, std::min(row + tile_rows, rows.end)};
      Scalar* tile_sums = sums + (row - rows.begin) * panel_width;
      const TileWork work{&product.input[row][first / inputs_per_step * 4],
                          product.input.stride,
                          slice,
                          inputs / inputs_per_step,
                          ahead,
                          pace};
      accumulate<Panel>(part.size(), work, first == 0 ? start : tile_sums, first == 0 ? 0 : panel_width,
                        tile_sums);
      if (last) deliver(product, panel, part, tile_sums);
    }
  }
}

inline void multiply(const Product& product, size_t panel, Range rows, const std::byte* next,
                     std::byte* scratch) {
  switch (product.linear->format) {
    case PanelFormat::f32: return multiply_as<FloatPanel<float>>(product, panel, rows, next, scratch);
    case PanelFormat::f16:
      return multiply_as<FloatPanel<hwy::float16_t>>(product, panel, rows, next, scratch);
    case PanelFormat::bf16:
      return multiply_as<FloatPanel<hwy::bfloat16_t>>(product, panel, rows, next, scratch);
    default: return multiply_as<BytePanel<true>>(product, panel, rows, next, scratch);
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
