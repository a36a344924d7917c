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

template <class Stored>
void read_float_column(const std::byte* panel, size_t lane, size_t inputs, float* out) {
  // Gathered in the end of `out`, and then widened.
  Stored* const gathered = reinterpret_cast<Stored*>(out + inputs) - inputs;
  for (size_t first = 0; first < inputs; first += 16) {
    ATTN_RUN_UNROLL for (size_t i = first; i < first + 16; ++i) gathered[i] =
        reinterpret_cast<const Stored*>(panel)[i * panel_width + lane];
  }
  for (size_t i = 0; sizeof(Stored) < sizeof(float) && i < inputs; i += lanes)
    store(FloatPanel<Stored>::weights(reinterpret_cast<const std::byte*>(gathered + i)), out + i);
}

inline void hadamard(float* values, size_t count) {
  for (size_t i = 0; i < count; i += panel_width) {
    Line line = Line::from(values + i);
    line.hadamard();
    line.save(values + i);
  }
}

inline void read_rotated_column(const Linear& linear, size_t column, float* out) {
  const size_t lane = column % panel_width;
  const auto* panel = reinterpret_cast<const uint8_t*>(linear.panel(column / panel_width));
  // The weights are gathered as bytes first, in the end of `out`, so that many loads wait for memory at once.
  auto* bytes = reinterpret_cast<int8_t*>(out) + 3 * linear.inputs;
  for (size_t i = 0; linear.format == PanelFormat::q8 && i < linear.inputs; i += 4)
    std::memcpy(bytes + i, panel + i * panel_width + 4 * lane, 4);
  for (size_t i = 0; linear.format == PanelFormat::q4 && i < linear.inputs; ++i) {
    const uint8_t* group = panel + panel_bytes(PanelFormat::q4, i / group_inputs * group_inputs);
    const int codes = group[panel_width + (i % group_inputs / 8 * panel_width + lane) * 4 + i % 4];
    bytes[i] = static_cast<int8_t>(q4_value(codes >> (i & 4) & 15, group[lane]));
  }
  for (size_t i = 0; i < linear.inputs; i += lanes) {
    const hn::Rebind<int8_t, decltype(ints)> narrow;
    store(hn::ConvertTo(floats, hn::PromoteTo(ints, hn::LoadU(narrow, bytes + i))), out + i);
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
    case PanelFormat::q8:
    case PanelFormat::q4: return read_rotated_column(linear, column, out);
    default: break;
  }
  const CodedPanel coded = coded_panel(linear.format);
  for (size_t first = 0; first < linear.inputs; first += coded.layout.block)
    decode_block(coded.layout, coded.unpack(panel + coded.block_at(first), lane), out + first);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
