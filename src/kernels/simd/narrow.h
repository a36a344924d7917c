// The group tile's kinds of columns whose codes are packed: q4, and a GGUF file's own.
#pragma once

#include "group_tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// One step's bits of a plane, in their place in the codes. `words` is the column's first.
HWY_INLINE Ints read_plane(Plane plane, size_t step, const std::byte* words) {
  const Ints word = load(reinterpret_cast<const int32_t*>(words) + plane.word(step) * panel_width);
  const int up = static_cast<int>(plane.lowest) - static_cast<int>(plane.shift(step));
  const Ints moved = up > 0 ? hn::ShiftLeftSame(word, up) : up < 0 ? hn::ShiftRightSame(word, -up) : word;
  return plane.width == 8 ? word
                          : hn::And(moved, hn::Set(ints, static_cast<int32_t>(plane.mask() << plane.lowest)));
}

template <class Byte>
HWY_INLINE Ints read_bytes(const std::byte* at) {
  return hn::PromoteTo(ints,
                       hn::LoadU(hn::Rebind<Byte, decltype(ints)>(), reinterpret_cast<const Byte*>(at)));
}

// Weights that take a whole byte, and are stored with input_offset added.
struct WideWeights {
  static constexpr int centre = input_offset;
  static constexpr bool starts_sums = centre != 0;
  static HWY_INLINE Ints multiply_add(Ints weights, Ints x, Ints sums) {
    return centre != 0 ? dot<false>(weights, x, sums) : dot<true>(x, weights, sums);
  }
  static HWY_INLINE Ints total(Ints sums) { return sums; }
};

// Codes so small that a part's sum fits in a code sum: its size times the codes' reach is at most 512.
template <int code_centre>
struct NarrowWeights {
  static constexpr int centre = code_centre;
  static constexpr bool starts_sums = centre != 0;
  static HWY_INLINE Ints multiply_add(Ints codes, Ints x, Ints sums) { return dot_codes(codes, x, sums); }
  static HWY_INLINE Ints total(Ints sums) {
    return has_short_sums ? total_times(sums, as_factor(hn::Set(ints, 1))) : sums;
  }
};

// A q4 weight is code * step - middle, a whole number. With a dot-product instruction it is cheapest to work
// that out for each weight. In 16-bit sums, step and middle apply once to the whole group.
struct Q4Columns : std::conditional_t<has_short_sums, NarrowWeights<0>, WideWeights> {
  using Scalar = int32_t;
  static constexpr size_t parts = 1;
  static constexpr size_t group_bytes = panel_bytes(PanelFormat::q4, group_inputs);
  static constexpr int centre = has_short_sums ? 1 : input_offset;

  Ints weights[group_steps];
  Ints step;
  Ints middle;

  HWY_INLINE Q4Columns() {}  // NOLINT(modernize-use-equals-default): as for Line

  HWY_INLINE void unpack(const std::byte* panel, size_t input, size_t column) {
    const hn::ScalableTag<uint8_t> bytes;
    const hn::ScalableTag<uint16_t> pairs;
    const std::byte* group = panel + input / group_inputs * group_bytes;
    const Ints grid = read_bytes<uint8_t>(group + column);
    const auto grids = hn::BitCast(pairs, hn::Or(grid, hn::ShiftLeft<16>(grid)));
    const auto steps = hn::And(grids, hn::Set(pairs, 15)) + hn::Set(pairs, 1);
    const auto middles = hn::ShiftRight<2>((hn::ShiftRight<4>(grids) + hn::Set(pairs, 22)) * steps);
    const auto lows =
        hn::BitCast(bytes, hn::Or(middles, hn::ShiftLeft<8>(middles))) - hn::Set(bytes, input_offset);
    step = hn::BitCast(ints, steps);
    middle = hn::BitCast(ints, middles);
    ATTN_RUN_UNROLL for (size_t i = 0; i < group_steps; ++i) {
      weights[i] = read_plane({0, 4}, i, group + panel_width + 4 * column);
      // A code times a step fits in a byte, so one 16-bit product does two.
      if constexpr (!has_short_sums)
        weights[i] = hn::BitCast(ints, hn::BitCast(bytes, hn::BitCast(pairs, weights[i]) * steps) - lows);
    }
  }

  HWY_INLINE Ints finish(const Ints* found, const InputGroup& group, Ints sums) const {
    if constexpr (!has_short_sums) return sums + found[0];
    return sums + total_times(hn::Set(ints, group.starts[0]), middle) + total_times(found[0], step);
  }
};

// Codes of 5 bits that count from a minimum are centred all the same, to fit; their minimum makes up for it.
template <size_t bits, int centre>
using CodedWeights = std::conditional_t<centre == 128, WideWeights, NarrowWeights<bits == 5 ? 16 : centre>>;

// Of code_layouts[index].
template <size_t index>
struct CodedColumns : CodedWeights<code_layouts[index].bits, code_layouts[index].centre> {
  using Scalar = float;
  static constexpr CodeLayout layout = code_layouts[index];
  static constexpr CodedPanel shape{layout};
  static constexpr size_t parts = group_inputs / std::min(layout.group, shape.input_run());
  static constexpr size_t group_bytes = shape.block_bytes() * group_inputs / layout.block;  // on average

  Ints weights[group_steps];
  Floats step;            // times the multiple, if there is just one
  Ints multiples[2];      // if there are two
  Floats offsets[parts];  // added to each weight

  HWY_INLINE CodedColumns() {}  // NOLINT(modernize-use-equals-default): as for Line

  HWY_INLINE void unpack(const std::byte* panel, size_t input, size_t column) {
    const std::byte* group = panel + shape.group_at(input);
    unpack_scales(panel + shape.block_at(input) + 2 * column, group + column);
    const std::byte* words = group + shape.multiple_bytes() + 4 * column;
    ATTN_RUN_UNROLL for (size_t i = 0; i < group_steps; ++i) {
      Ints codes = read_plane(shape.low(), i, words);
      if constexpr (shape.high().width > 0) codes = hn::Or(codes, read_plane(shape.high(), i, words));
      if constexpr (layout.has_levels) {
        codes = hn::TableLookupBytes(
            hn::BitCast(ints, hn::LoadDup128(hn::ScalableTag<uint8_t>(), code_levels.data())), codes);
      }
      if constexpr (layout.centre == 128 && input_offset == 0) codes = flip_top_bits(codes);
      weights[i] = codes;
    }
  }

  HWY_INLINE Floats finish(const Ints* found, const InputGroup& group, Floats sums) const {
    if constexpr (shape.input_run() < group_inputs) {
      const Floats first = hn::ConvertTo(floats, found[0]) * all(group.scales[0]);
      return fused(fused(hn::ConvertTo(floats, found[1]), all(group.scales[1]), first), step, sums);
    }
    Ints total = this->total(found[0]);
    if constexpr (shape.multiples() == 2)
      total = total_times(found[0], multiples[0]) + total_times(found[1], multiples[1]);
    if constexpr (layout.has_minimum) {
      ATTN_RUN_UNROLL for (size_t i = 0; i < parts; ++i) sums = fused(offsets[i], all(group.totals[i]), sums);
    }
    return fused(hn::ConvertTo(floats, total), step * all(group.scales[0]), sums);
  }

 private:
  HWY_INLINE void unpack_scales(const std::byte* units, const std::byte* group) {
    using Halves = FloatPanel<hwy::float16_t>;
    const auto multiple = [=](size_t i)
                              ATTN_RUN_LAMBDA { return read_bytes<int8_t>(group + i * panel_width); };
    step = Halves::weights(units);
    ATTN_RUN_UNROLL for (size_t i = 0; i < parts; ++i) {
      if constexpr (shape.multiples() == 2) multiples[i] = as_factor(multiple(i));
      if constexpr (shape.multiples() == 1) step *= hn::ConvertTo(floats, multiple(0));
      if constexpr (layout.has_minimum) {
        Floats minimum = Halves::weights(units + 2 * panel_width);
        if constexpr (shape.multiples() > 0) minimum *= hn::ConvertTo(floats, multiple(parts + i));
        offsets[i] = layout.bits == 5 ? step * all(16) - minimum : hn::Neg(minimum);
      }
    }
  }
};

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
