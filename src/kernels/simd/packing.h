// Into panels and out of them.
#pragma once

#include "tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// Transposes square blocks whose rows fill 128 bits: interleaving row i with row i + n/2, log2(n) times.
template <class Element>
void interleave_as(const std::byte* const* columns, size_t count, std::byte* out) {
  const hn::Full128<Element> block;
  constexpr size_t n = 16 / sizeof(Element);
  const hn::Full128<uint8_t> bytes;  // a file's tensors may lie at odd addresses
  size_t i = 0;
  for (; i + n <= count; i += n) {
    for (size_t column = 0; column < panel_width; column += n) {
      hn::Vec<decltype(block)> rows[n];
      ATTN_RUN_UNROLL for (size_t r = 0; r < n; ++r) {
        const auto* from = reinterpret_cast<const uint8_t*>(columns[column + r]) + i * sizeof(Element);
        rows[r] = hn::BitCast(block, hn::LoadU(bytes, from));
      }
      ATTN_RUN_UNROLL for (size_t round = 1; round < n; round *= 2) {
        hn::Vec<decltype(block)> mixed[n];
        ATTN_RUN_UNROLL for (size_t r = 0; r < n / 2; ++r) {
          mixed[2 * r] = hn::InterleaveLower(block, rows[r], rows[r + n / 2]);
          mixed[2 * r + 1] = hn::InterleaveUpper(block, rows[r], rows[r + n / 2]);
        }
        ATTN_RUN_UNROLL for (size_t r = 0; r < n; ++r) rows[r] = mixed[r];
      }
      ATTN_RUN_UNROLL for (size_t r = 0; r < n; ++r) {
        hn::StoreU(rows[r], block, reinterpret_cast<Element*>(out) + (i + r) * panel_width + column);
      }
    }
  }
  for (; i < count; ++i) {
    for (size_t column = 0; column < panel_width; ++column) {
      std::memcpy(out + (i * panel_width + column) * sizeof(Element), columns[column] + i * sizeof(Element),
                  sizeof(Element));
    }
  }
}

inline void interleave(const std::byte* const* columns, size_t count, size_t element_size, std::byte* out) {
  (element_size == 2 ? interleave_as<uint16_t> : interleave_as<uint32_t>)(columns, count, out);
}

// One vector of columns of one group of a q4 panel, exactly as a q8 panel would have them.
struct Q4Vectors {
  static constexpr size_t steps = q4_group / 4;
  Ints weights[steps];

  HWY_INLINE Q4Vectors(const std::byte* group, size_t column) {
    const hn::ScalableTag<uint8_t> bytes;
    const hn::ScalableTag<uint16_t> pairs;
    const auto* in = reinterpret_cast<const uint8_t*>(group);
    const Ints grid = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint8_t, decltype(ints)>(), in + column));
    const auto grids = hn::BitCast(pairs, hn::Or(grid, hn::ShiftLeft<16>(grid)));
    const auto step = hn::And(grids, hn::Set(pairs, 15)) + hn::Set(pairs, 1);
    const auto middle = hn::ShiftRight<2>((hn::ShiftRight<4>(grids) + hn::Set(pairs, 22)) * step);
    const auto middles = hn::BitCast(bytes, hn::Or(middle, hn::ShiftLeft<8>(middle)));
    ATTN_RUN_UNROLL for (size_t i = 0; i < steps; ++i) {
      const auto both =
          hn::BitCast(pairs, hn::LoadU(bytes, in + panel_width + (i / 2 * panel_width + column) * 4));
      const auto codes = hn::And(i % 2 == 0 ? both : hn::ShiftRight<4>(both), hn::Set(pairs, 0x0F0F));
      // A code times a step fits in a byte, so one 16-bit product does two.
      weights[i] = hn::BitCast(ints, hn::BitCast(bytes, codes * step) - middles);
    }
  }
};

// Calls visit(first input, first column, vectors) over `inputs` rows of a q4 panel, fetching ahead of itself.
template <class Visit>
HWY_INLINE void for_each_q4(const std::byte* panel, size_t inputs, Visit visit) {
  constexpr size_t group_bytes = panel_bytes(PanelFormat::q4, q4_group);
  constexpr size_t part_bytes = divide_up(group_bytes, Line::size);
  for (size_t first = 0; first < inputs; first += q4_group, panel += group_bytes) {
    for (size_t v = 0; v < Line::size; ++v) {
      prefetch(panel + 8192 + v * part_bytes, part_bytes);
      visit(first, v * lanes, Q4Vectors(panel, v * lanes));
    }
  }
}

// Turns `inputs` rows of a q4 panel into a q8 panel.
inline void expand_q4(const std::byte* from, size_t inputs, std::byte* to) {
  for_each_q4(from, inputs, [=](size_t first, size_t column, const Q4Vectors& vectors) ATTN_RUN_LAMBDA {
    ATTN_RUN_UNROLL for (size_t i = 0; i < Q4Vectors::steps; ++i) {
      store(vectors.weights[i], reinterpret_cast<int32_t*>(to) + (first / 4 + i) * panel_width + column);
    }
  });
}

template <class Stored>
void read_float_column(const std::byte* panel, size_t lane, size_t inputs, float* out) {
  for (size_t i = 0; i < inputs; i += lanes) {
    Stored gathered[lanes];
    for (size_t j = 0; j < lanes; ++j)
      gathered[j] = reinterpret_cast<const Stored*>(panel)[(i + j) * panel_width + lane];
    store(FloatPanel<Stored>::weights(reinterpret_cast<const std::byte*>(gathered)), out + i);
  }
}

inline void hadamard(float* values, size_t count) {
  for (size_t i = 0; i < count; i += panel_width) {
    Line line = Line::from(values + i);
    line.hadamard();
    line.save(values + i);
  }
}

inline void read_quantized_column(const Linear& linear, size_t column, float* out) {
  alignas(64) std::byte expanded[panel_bytes(PanelFormat::q8, q4_group)];
  for (size_t first = 0; first < linear.inputs; first += q4_group) {
    const std::byte* group = linear.panel(column / panel_width) + panel_bytes(linear.format, first);
    if (linear.format == PanelFormat::q4) expand_q4(std::exchange(group, expanded), q4_group, expanded);
    ATTN_RUN_UNROLL for (size_t i = 0; i < q4_group; ++i) {
      out[first + i] = static_cast<int8_t>(group[(i / 4 * panel_width + column % panel_width) * 4 + i % 4]);
    }
  }
  hadamard(out, linear.inputs);
  for (size_t i = 0; i < linear.inputs; i += lanes) {
    store(load(out + i) * all(linear.scales[column]) * load(linear.gains + i), out + i);
  }
}

inline void read_column(const Linear& linear, size_t column, float* out) {
  const std::byte* panel = linear.panel(column / panel_width);
  const size_t lane = column % panel_width;
  switch (linear.format) {
    case PanelFormat::f32: return read_float_column<float>(panel, lane, linear.inputs, out);
    case PanelFormat::f16: return read_float_column<hwy::float16_t>(panel, lane, linear.inputs, out);
    case PanelFormat::bf16: return read_float_column<hwy::bfloat16_t>(panel, lane, linear.inputs, out);
    default: return read_quantized_column(linear, column, out);
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
