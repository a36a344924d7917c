// Arithmetic whose result does not depend on the width of a vector.
#pragma once

#include "primitives.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
inline constexpr float log2_e = std::numbers::log2e_v<float>;

// Adding this rounds a float to the nearest integer, which then stands in its low bits.
inline constexpr float rounder = 0x1.8p23F;

HWY_INLINE Floats all(float x) { return hn::Set(floats, x); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE Ints load(const int32_t* from) { return hn::LoadU(ints, from); }
HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, floats, to); }
HWY_INLINE void store(Ints x, int32_t* to) { hn::StoreU(x, ints, to); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(ints, x); }

// Combines all lanes, for operations in which the order cannot matter.
template <size_t distance = lanes / 2, class Combine>
HWY_INLINE float fold_lanes(Floats x, Combine combine) {
  if constexpr (distance == 0) {
    return hn::GetLane(x);
  } else {
    return fold_lanes<distance / 2>(combine(x, swap_lanes<distance>(x)), combine);
  }
}

HWY_INLINE float greatest_lane(Floats x) {
  return fold_lanes(x, [](Floats a, Floats b) ATTN_RUN_LAMBDA { return hn::Max(a, b); });
}

// A float sum in one fixed order: 16 partial sums, by index mod 16, and then a tree of halves.
class Sum {
 public:
  static constexpr size_t parts = 16 / lanes;

  HWY_INLINE Sum() { ATTN_RUN_UNROLL for (Floats& part : parts_) part = all(0); }

  // `vector` counts vectors from any multiple of 16 elements.
  HWY_INLINE void add(size_t vector, Floats x) { parts_[vector % parts] += x; }

  HWY_INLINE float total() {
    ATTN_RUN_UNROLL for (size_t half = parts / 2; half > 0; half /= 2) {
      ATTN_RUN_UNROLL for (size_t i = 0; i < half; ++i) parts_[i] += parts_[i + half];
    }
    return fold_lanes(parts_[0], [](Floats a, Floats b) ATTN_RUN_LAMBDA { return a + b; });
  }

 private:
  Floats parts_[parts];
};

// Calls visit(part, index, vector) along `values`, 16 at a time, with the last 16 completed by `fill`.
template <class Visit>
HWY_INLINE void for_each_vector(std::span<const float> values, float fill, Visit visit) {
  const auto sixteen = [&](const float* from, size_t index) ATTN_RUN_LAMBDA {
    ATTN_RUN_UNROLL for (size_t part = 0; part < Sum::parts; ++part) {
      visit(part, index + part * lanes, load(from + part * lanes));
    }
  };
  size_t index = 0;
  for (; index + 16 <= values.size(); index += 16) sixteen(&values[index], index);
  if (index < values.size()) {
    float tail[16];
    for (size_t i = 0; i < 16; ++i) tail[i] = index + i < values.size() ? values[index + i] : fill;
    sixteen(tail, index);
  }
}

// The coefficients run from the highest power down.
template <class... Lower>
HWY_INLINE Floats polynomial(Floats x, float highest, Lower... lower) {
  Floats y = all(highest);
  ((y = fused(y, x, all(lower))), ...);
  return y;
}

// `fine` is good to 2e-7. `rough`, to 1e-4, is for what will be rounded to a byte.
enum class Accuracy { fine, rough };

// 2^x for x <= 127. It is exactly 1 at 0, and exactly 0 below -126.5.
template <Accuracy accuracy = Accuracy::fine>
HWY_INLINE Floats exp2(Floats x) {
  x = at_least(x, all(-127));
  const Floats exponent = x + all(rounder + 127);
  const Floats rest = x - (exponent - all(rounder + 127));
  const Floats power = hn::BitCast(floats, hn::ShiftLeft<23>(bits_of(exponent)));
  if constexpr (accuracy == Accuracy::rough)
    return power * polynomial(rest, 0.0550089292F, 0.242210969F, 0.693282902F, 1.F);
  return power *
         polynomial(rest, 0.00132647273F, 0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.F);
}

// -1 in the lanes whose index has that bit, and else 1.
template <size_t bit>
alignas(64) inline constexpr auto lane_signs = [] {
  std::array<float, lanes> signs{};
  for (size_t i = 0; i < lanes; ++i) signs[i] = (i & bit) != 0 ? -1 : 1;
  return signs;
}();

// Some floats in registers.
template <size_t width>
struct LineOf {
  static constexpr size_t size = width / lanes;
  Floats vectors[size];

  // NOLINTNEXTLINE(modernize-use-equals-default): an implicit one is not compiled for the target.
  HWY_INLINE LineOf() {}

  static HWY_INLINE LineOf from(const float* values) {
    LineOf line;
    ATTN_RUN_UNROLL for (size_t v = 0; v < size; ++v) line.vectors[v] = load(values + v * lanes);
    return line;
  }

  HWY_INLINE void save(float* values) const {
    ATTN_RUN_UNROLL for (size_t v = 0; v < size; ++v) store(vectors[v], values + v * lanes);
  }

  // The Walsh-Hadamard transform: (a, b) becomes (a + b, a - b) at each distance from 1 to width / 2.
  template <size_t distance = 1>
  HWY_INLINE void hadamard() {
    if constexpr (distance < lanes) {
      const Floats sign = load(lane_signs<distance>.data());
      ATTN_RUN_UNROLL for (Floats& x : vectors) x = fused(x, sign, swap_lanes<distance>(x));
    } else {
      ATTN_RUN_UNROLL for (size_t v = 0; v < size; ++v) {
        if ((v & distance / lanes) != 0) continue;
        const Floats a = vectors[v];
        const Floats b = vectors[v + distance / lanes];
        vectors[v] = a + b;
        vectors[v + distance / lanes] = a - b;
      }
    }
    if constexpr (distance < width / 2) hadamard<2 * distance>();
  }
};
using Line = LineOf<panel_width>;

// Keeps the scale of a row of zeros, and its inverse, finite.
inline constexpr float least_peak = 1e-15F;

// Of two magnitudes. As integers they keep their order and NaN is the greatest, so it reaches the scale.
inline constexpr auto greater_size = [](Floats a, Floats b) ATTN_RUN_LAMBDA {
  return hn::BitCast(floats, hn::Max(bits_of(a), bits_of(b)));
};

// Between signed bytes and the same plus 128.
HWY_INLINE Ints flip_top_bits(Ints bytes) {
  return hn::Xor(bytes, hn::Set(ints, static_cast<int32_t>(0x80808080)));
}

// Writes hadamard(x), by blocks, to `out`, and returns each lane's peak. source(i) gives the vector of x at
// index i. Unless it `rotates`, it writes x.
template <size_t block, bool rotates = true, class Source>
HWY_INLINE Floats rotate_blocks(size_t count, Source source, float* out) {
  Floats peaks = all(least_peak);
  for (size_t i = 0; i < count; i += block) {
    LineOf<block> line;
    ATTN_RUN_UNROLL for (size_t v = 0; v < line.size; ++v) line.vectors[v] = source(i + v * lanes);
    if constexpr (rotates) line.hadamard();
    line.save(out + i);
    ATTN_RUN_UNROLL for (const Floats x : line.vectors) peaks = greater_size(peaks, hn::Abs(x));
  }
  return peaks;
}

// Rounds hadamard(x) to bytes within +-127, plus `offset`, and returns what one unit is worth. `scratch` is
// [count].
template <class Source>
HWY_INLINE float rotate_to_bytes(size_t count, Source source, int offset, float* scratch, std::byte* out) {
  const float peak = fold_lanes(rotate_blocks<panel_width>(count, source, scratch), greater_size);
  const Floats gain = all(127 / peak);
  const Floats shift = all(rounder + static_cast<float>(offset));
  for (size_t first = 0; first < count; first += panel_width) {
    store_bytes<panel_width>(
        [&](size_t i) ATTN_RUN_LAMBDA { return fused(load(scratch + first + i), gain, shift); }, out + first);
  }
  return peak * (1.F / 127);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
