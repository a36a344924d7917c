// Rows times one panel of weights.
#pragma once

#include <array>
#include <utility>

#include "activation.h"
#include "short_sums.h"
#include "tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// Calls write(y, out) for each of `rows`, with one panel's outputs from their finished sums, [rows][64].
template <class Scalar, class Write>
HWY_INLINE void for_each_output(const Product& product, size_t panel, Range rows, const Scalar* sums,
                                Write write) {
  constexpr bool quantized = std::is_same_v<Scalar, int32_t>;
  const Line bias = Line::from(product.linear->bias + panel * panel_width);
  const Line scales = quantized ? Line::from(product.linear->scales + panel * panel_width) : bias;
  const float* input_scales = quantized ? Prepared(product).scales : nullptr;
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
  if (product.epilogue.add) {
    return for_each_output(product, panel, rows, sums, [](const Line& y, float* out) ATTN_RUN_LAMBDA {
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
        store(load(out + v * lanes) + y.vectors[v], out + v * lanes);
      }
    });
  }
  const bool gated = product.epilogue.gated;
  with_activation(product.epilogue.activation, [&](auto activate) ATTN_RUN_LAMBDA {
    for_each_output(product, panel, rows, sums, [=](const Line& y, float* out) ATTN_RUN_LAMBDA {
      constexpr size_t half = Line::size / 2;
      ATTN_RUN_UNROLL for (size_t v = 0; v < half; ++v) {
        const Floats first = activate(y.vectors[v]);
        store(gated ? first * y.vectors[half + v] : first, out + v * lanes);
        if (!gated) store(activate(y.vectors[half + v]), out + (half + v) * lanes);
      }
    });
  });
}

// A slice of a panel that stays in the first-level cache.
inline constexpr size_t slice_bytes = 36864;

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

// Fetches what `deliver` will need for the panel after this one.
HWY_INLINE void fetch_next_columns(const Linear& linear, size_t panel) {
  const size_t next = (panel + 1) * panel_width;
  prefetch(linear.bias + next, panel_width * 4);
  if (!is_rotated(linear.format)) return;
  prefetch(linear.scales + next, panel_width * 4);
  prefetch(linear.sums + next, panel_width * 4);
}

// With tile.h. The panel is taken in slices that stay in the cache while all the rows go by.
template <class Panel>
void multiply_by_tiles(const Product& product, size_t panel, Range rows, const std::byte* next,
                       std::byte* scratch) {
  using Scalar = typename Panel::Scalar;
  constexpr bool quantized = std::is_same_v<Scalar, int32_t>;
  constexpr size_t step_bytes = Panel::step_bytes;
  const Linear& linear = *product.linear;
  auto* const sums = reinterpret_cast<Scalar*>(scratch);
  alignas(64) Scalar start[panel_width] = {};
  Matrix<const std::byte> input{reinterpret_cast<const std::byte*>(product.input.data), product.input.rows,
                                linear.inputs * sizeof(float), product.input.stride * sizeof(float)};
  if constexpr (quantized) {
    input = Prepared(product).bytes;
    for (size_t i = 0; i < panel_width; i += lanes)
      store(offset_correction(linear.sums + panel * panel_width + i), start + i);
  }

  // A lone tile waits for memory, so it fetches just ahead of itself; if it makes several passes, that takes
  // short slices. Several tiles fetch the next slice together.
  const size_t tiles = divide_up(rows.size(), tile_rows);
  const bool short_slices = tiles == 1 && tile_vectors<Panel>(rows.size()) < Line::size;
  const size_t steps = input.columns / 4;
  const size_t slices = divide_up(steps * step_bytes, short_slices ? fetch_distance : slice_bytes);
  const size_t slice_steps = round_up(divide_up(steps, slices), 16);
  for (size_t first = 0; first < steps; first += slice_steps) {
    const size_t count = std::min(slice_steps, steps - first);
    const bool last = first + count == steps;
    const std::byte* slice = linear.panel(panel) + first * step_bytes;
    const size_t bytes = count * step_bytes;
    const std::byte* ahead = tiles == 1 ? slice + (short_slices ? fetch_distance : 4096)
                             : last     ? next
                                        : slice + bytes;
    for (size_t row = rows.begin; row < rows.end; row += tile_rows, ahead += bytes / tiles) {
      const Range part{row, std::min(row + tile_rows, rows.end)};
      Scalar* tile_sums = sums + (row - rows.begin) * panel_width;
      const TileWork work{&input[row][4 * first], input.stride, slice, count, ahead, divide_up(256, tiles)};
      accumulate<Panel>(part.size(), work, first == 0 ? start : tile_sums, first == 0 ? 0 : panel_width,
                        tile_sums);
      if (last) deliver(product, panel, part, tile_sums);
    }
  }
}

// With group_tile.h.
template <class Columns>
void multiply_by_groups(const Product& product, size_t panel, Range rows, const std::byte* /*next*/,
                        std::byte* scratch) {
  const Prepared prepared(product);
  const std::byte* weights = product.linear->panel(panel);
  auto* const sums = reinterpret_cast<typename Columns::Scalar*>(scratch);
  const size_t blocks = divide_up(rows.size(), group_tile_rows);
  for (size_t block = 0; block < blocks; ++block) {
    const Range share = even_part(rows.size(), block, blocks);
    const Range part{rows.begin + share.begin, rows.begin + share.end};
    group_tile<Columns>(prepared.groups.columns_from(part.begin, part.size()), weights, sums);
#if ATTN_RUN_SHORT_SUMS
    if constexpr (std::is_same_v<Columns, Q8Columns>) add_asides(prepared.asides.slice(part), weights, sums);
#endif
    deliver(product, panel, part, sums);
  }
}

inline void prepare_q8(const Product& product, size_t row, float* scratch) {
  const Prepared prepared(product);
  prepared.scales[row] = round_rotated(*product.linear, product.input[row].data(), input_offset, scratch,
                                       prepared.bytes[row].data());
}

template <class Columns>
void prepare_groups(const Product& product, size_t row, float* scratch) {
  const Prepared prepared(product);
  const size_t inputs = product.linear->inputs;
  auto* const bytes = reinterpret_cast<std::byte*>(scratch + inputs);
  constexpr bool has_group_scales = std::is_same_v<typename Columns::Scalar, float>;
  if constexpr (has_group_scales) {
    round_runs<Columns::shape.input_run()>({product.input[row].data(), inputs}, scratch, bytes);
  } else {
    prepared.scales[row] = round_rotated(*product.linear, product.input[row].data(), 0, scratch, bytes);
  }
#if ATTN_RUN_SHORT_SUMS
  if constexpr (std::is_same_v<Columns, Q8Columns>)
    return fill_short_groups(bytes, product.bounds, reinterpret_cast<uint8_t*>(scratch), prepared, row);
#endif
  fill_groups<Columns::parts>(bytes, has_group_scales ? scratch : nullptr, Columns::centre, prepared.groups,
                              row);
}

// How a product is computed.
struct Method {
  decltype(Kernels::multiply) multiply;
  void (*prepare)(const Product& product, size_t row, float* scratch) = nullptr;
};

template <class Columns>
inline constexpr Method by_groups{multiply_by_groups<Columns>, prepare_groups<Columns>};

// In the order of PanelFormat.
template <size_t... layouts>
constexpr auto list_methods(std::index_sequence<layouts...> /*all*/) {
  return std::array{Method{multiply_by_tiles<FloatPanel<float>>},
                    Method{multiply_by_tiles<FloatPanel<hwy::float16_t>>},
                    Method{multiply_by_tiles<FloatPanel<hwy::bfloat16_t>>},
                    Method{multiply_by_tiles<BytePanel<true>>, prepare_q8},
                    by_groups<Q4Columns>,
                    by_groups<CodedColumns<layouts>>...};
}

HWY_INLINE const Method& method_of(const Product& product) {
  static constexpr auto methods = list_methods(std::make_index_sequence<code_layouts.size()>());
#if ATTN_RUN_SHORT_SUMS
  if (product.bounds != nullptr) return by_groups<Q8Columns>;
#endif
  return methods[static_cast<size_t>(product.linear->format)];
}

inline void prepare(const Product& product, size_t row, std::byte* scratch) {
  method_of(product).prepare(product, row, reinterpret_cast<float*>(scratch));
}

inline void multiply(const Product& product, size_t panel, Range rows, const std::byte* next,
                     std::byte* scratch) {
  fetch_next_columns(*product.linear, panel);
  method_of(product).multiply(product, panel, rows, next, scratch);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
