// The instructions that differ between CPUs. The other files here, but for short_sums.h, are written once,
// above this one and Highway.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include "attn_run/kernels/kernels.h"

// Last, so that nothing above is compiled for the target.
#include <hwy/highway.h>

// Loops over registers must unroll, or the registers become an array in memory. Emulated vectors are arrays
// anyway, and unrolled they take a minute to compile.
#if HWY_TARGET == HWY_EMU128
#define ATTN_RUN_UNROLL
#else
#define ATTN_RUN_UNROLL _Pragma("GCC unroll 16")
#endif
#define ATTN_RUN_LAMBDA HWY_ATTR __attribute__((always_inline))

#define ATTN_RUN_X86 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

// Without a dot-product instruction, AVX2 is fastest if it adds products in 16 bits for as long as they fit.
#if HWY_TARGET == HWY_AVX2 && !defined(ATTN_RUN_DOT_INSTRUCTION)
#define ATTN_RUN_SHORT_SUMS 1
#else
#define ATTN_RUN_SHORT_SUMS 0
#endif

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> floats;
inline constexpr hn::ScalableTag<int32_t> ints;
using Floats = hn::Vec<decltype(floats)>;
using Ints = hn::Vec<decltype(ints)>;
inline constexpr size_t lanes = hn::MaxLanes(floats);

// How many registers a tile may fill with sums.
inline constexpr size_t sum_registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 24 : 12;
inline constexpr bool has_short_sums = ATTN_RUN_SHORT_SUMS;
// Moving signs takes more of AVX2's 16 registers for each step.
inline constexpr size_t dot_sum_registers = has_short_sums ? 8 : sum_registers;

// a * b + c, rounded once.
HWY_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if HWY_TARGET == HWY_EMU128
  for (size_t i = 0; i < lanes; ++i) c.raw[i] = std::fma(a.raw[i], b.raw[i], c.raw[i]);
  return c;
#else
  return hn::MulAdd(a, b, c);
#endif
}

// The greater of the two, or NaN if x is.
HWY_INLINE Floats at_least(Floats x, Floats floor) {
#if ATTN_RUN_X86
  return hn::Max(floor, x);
#else
  return hn::IfThenElse(x < floor, floor, x);
#endif
}

// Lane i takes the value of lane i ^ distance.
template <size_t distance>
HWY_INLINE Floats swap_lanes(Floats x) {
  if constexpr (distance == 1) return hn::Shuffle2301(x);
  if constexpr (distance == 2) return hn::Shuffle1032(x);
#if HWY_TARGET == HWY_AVX3
  if constexpr (distance == 4) return {_mm512_maskz_shuffle_f32x4(0xFFFF, x.raw, x.raw, 0xB1)};
  if constexpr (distance == 8) return {_mm512_maskz_shuffle_f32x4(0xFFFF, x.raw, x.raw, 0x4E)};
#elif HWY_TARGET == HWY_AVX2
  if constexpr (distance == 4) return hn::SwapAdjacentBlocks(x);
#endif
}

// Stores the lowest byte of each of `count` floats, a multiple of 32. source(i) gives their vector at index
// i.
template <size_t count, class Source>
HWY_INLINE void store_bytes(Source source, std::byte* out) {
  const auto bits = [&](size_t i) ATTN_RUN_LAMBDA { return hn::BitCast(ints, source(i)); };
#if HWY_TARGET == HWY_AVX3
  ATTN_RUN_UNROLL for (size_t i = 0; i < count; i += lanes)
      _mm_storeu_si128(reinterpret_cast<__m128i*>(out + i), _mm512_maskz_cvtepi32_epi8(0xFFFF, bits(i).raw));
#elif HWY_TARGET == HWY_AVX2
  const auto low = [&](size_t i) ATTN_RUN_LAMBDA { return hn::And(bits(i), hn::Set(ints, 0xFF)).raw; };
  ATTN_RUN_UNROLL for (size_t i = 0; i < count; i += 4 * lanes) {
    const __m256i packed = _mm256_packus_epi16(_mm256_packus_epi32(low(i), low(i + lanes)),
                                               _mm256_packus_epi32(low(i + 2 * lanes), low(i + 3 * lanes)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + i),
                        _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
#else
  const hn::Rebind<uint8_t, decltype(ints)> bytes;
  const hn::RebindToUnsigned<decltype(ints)> words;
  ATTN_RUN_UNROLL for (size_t i = 0; i < count; i += lanes) hn::StoreU(
      hn::TruncateTo(bytes, hn::BitCast(words, bits(i))), bytes, reinterpret_cast<uint8_t*>(out + i));
#endif
}

// VNNI multiplies unsigned bytes by signed ones, so signed inputs are stored with this added, and a sum
// starts at minus this times the sum of its weights.
#if ATTN_RUN_X86 && defined(ATTN_RUN_DOT_INSTRUCTION)
inline constexpr int input_offset = 128;
#else
inline constexpr int input_offset = 0;
#endif

// Adds to each lane of `sums` the exact dot product of its four bytes of `inputs` and of `weights`.
// `signed_inputs` carry input_offset; the others are 0 to 127 as they stand.
template <bool signed_inputs>
HWY_INLINE Ints dot(Ints inputs, Ints weights, Ints sums) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(inputs.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2 && defined(ATTN_RUN_DOT_INSTRUCTION)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(inputs.raw), "x"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  // The weights' signs move to the inputs; an offset would saturate the 16-bit pair sums.
  const __m256i pairs = signed_inputs ? _mm256_maddubs_epi16(_mm256_abs_epi8(weights.raw),
                                                             _mm256_sign_epi8(inputs.raw, weights.raw))
                                      : _mm256_maddubs_epi16(inputs.raw, weights.raw);
  sums += Ints{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))};
#elif HWY_TARGET == HWY_NEON && defined(ATTN_RUN_DOT_INSTRUCTION)
  asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(inputs.raw), "w"(weights.raw));
#elif HWY_TARGET == HWY_NEON
  const int8x16_t a = vreinterpretq_s8_s32(inputs.raw);
  const int8x16_t b = vreinterpretq_s8_s32(weights.raw);
  sums.raw = vpadalq_s16(sums.raw, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
  // The compiler's own vectors, which become SSE2 or the like. Two products fit in 16 bits.
  using Shorts = int16_t __attribute__((vector_size(16)));
  using UnsignedShorts = uint16_t __attribute__((vector_size(16)));
  using Words = int32_t __attribute__((vector_size(16)));
  using UnsignedWords = uint32_t __attribute__((vector_size(16)));
  const auto high = [](UnsignedShorts x) { return UnsignedShorts(Shorts(x) >> 8); };
  const auto a = std::bit_cast<UnsignedShorts>(inputs);
  const auto b = std::bit_cast<UnsignedShorts>(weights);
  const auto pairs = UnsignedWords(high(a) * high(b) + high(a << 8) * high(b << 8));
  sums = std::bit_cast<Ints>(std::bit_cast<UnsignedWords>(sums) +
                             UnsignedWords((Words(pairs) >> 16) + (Words(pairs << 16) >> 16)));
#endif
  return sums;
}

// A code sum is a dot product of narrow codes with signed inputs, on its way to a total. With short sums a
// lane holds two of 16 bits, for the first and the last pair of each step. Otherwise it is just the total.
HWY_INLINE Ints dot_codes(Ints codes, Ints inputs, Ints sums) {
#if ATTN_RUN_SHORT_SUMS
  sums.raw = _mm256_add_epi16(sums.raw, _mm256_maddubs_epi16(codes.raw, inputs.raw));
  asm("" : "+x"(sums.raw));  // or the compiler does all the products first, and runs out of registers
  return sums;
#else
  return dot<false>(codes, inputs, sums);
#endif
}

constexpr int32_t code_sum_of(int first_pairs, int last_pairs) {
  if (!has_short_sums) return first_pairs + last_pairs;
  return static_cast<int32_t>((static_cast<uint32_t>(first_pairs) & 0xFFFF) |
                              static_cast<uint32_t>(last_pairs) << 16);
}

// Readies numbers of 16 bits for total_times.
HWY_INLINE Ints as_factor(Ints x) {
  return has_short_sums ? hn::Or(hn::And(x, hn::Set(ints, 0xFFFF)), hn::ShiftLeft<16>(x)) : x;
}

HWY_INLINE Ints total_times(Ints code_sums, Ints factor) {
#if ATTN_RUN_SHORT_SUMS
  return {_mm256_madd_epi16(code_sums.raw, factor.raw)};
#else
  return code_sums * factor;
#endif
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
