// Exact q8 products on AVX2, which has no dot-product instruction, at half the usual cost.
//
// Its multiply takes unsigned bytes times signed ones, and adds neighbours into 16 bits. The usual way to use
// it moves the signs over, multiplies and widens: three multiply slots for each step. This way takes 1.25:
//   - The weights are made the unsigned side, by adding 128. A pair then saturates only if its two inputs add
//     up to more than 128.
//   - Four steps add up in a 16-bit lane, which may wrap on the way. It starts at -128 times the sum of its
//     inputs, so it ends as the true sum of eight products. By Cauchy-Schwarz, that fits if the norms of the
//     eight inputs and of the eight weights multiply to at most 32,767.
//   - About one step in twenty breaks one of these rules. It is set aside, and added in the usual way.
// So the sums are exact for any bytes, and only the speed depends on them.
#pragma once

#include "narrow.h"

#if ATTN_RUN_SHORT_SUMS
HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

struct Q8Columns : NarrowWeights<128> {
  using Scalar = int32_t;
  static constexpr size_t parts = 2;
  static constexpr size_t group_bytes = panel_bytes(PanelFormat::q8, group_inputs);

  Ints weights[group_steps];

  HWY_INLINE Q8Columns() {}  // NOLINT(modernize-use-equals-default): as for Line

  HWY_INLINE void unpack(const std::byte* panel, size_t input, size_t column) {
    ATTN_RUN_UNROLL for (size_t i = 0; i < group_steps; ++i) weights[i] =
        flip_top_bits(read_plane({0, 8}, i, panel + input * panel_width + 4 * column));
  }

  HWY_INLINE Ints finish(const Ints* found, const InputGroup& /*group*/, Ints sums) const {
    return sums + total(found[0]) + total(found[1]);
  }
};

// The sum of the squares of each pair of bytes.
HWY_INLINE __m256i pair_squares(__m256i bytes) {
  return _mm256_maddubs_epi16(_mm256_abs_epi8(bytes), _mm256_abs_epi8(bytes));
}

// Combines the four steps of each half, lane by lane, and gives each step the result.
template <class Combine>
HWY_INLINE __m256i across_steps(__m256i x, Combine combine) {
  x = combine(x, _mm256_shuffle_epi32(x, 0xB1));
  return combine(x, _mm256_shuffle_epi32(x, 0x4E));
}

HWY_INLINE __m256i greatest_across_steps(__m256i x) {
  return across_steps(x, [](__m256i a, __m256i b) ATTN_RUN_LAMBDA { return _mm256_max_epu16(a, b); });
}

// A bound is the greatest squared norm that a lane's eight inputs may have, whichever column they meet. A
// group has one for each pair of its inputs, so that they line up with a vector of the group.
inline void bound_inputs(const Linear& linear, Range groups, uint16_t* bounds) {
  constexpr uint32_t saturated = 0xFFFF;
  const Matrix<uint16_t> norms{bounds, linear.inputs / 16, 8};
  const Range halves{2 * groups.begin, 2 * groups.end};
  for (size_t panel = 0; panel < linear.outputs / panel_width; ++panel) {
    for (const size_t half : halves.indices()) {
      const auto* weights = reinterpret_cast<const __m256i*>(linear.panel(panel) + half * 16 * panel_width);
      __m256i most = _mm256_setzero_si256();
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
        __m256i norm = _mm256_setzero_si256();
        ATTN_RUN_UNROLL for (size_t i = 0; i < 4; ++i) norm =
            _mm256_adds_epu16(norm, pair_squares(weights[i * Line::size + v]));
        most = _mm256_max_epu16(most, norm);
      }
      most = greatest_across_steps(most);
      auto* kept = reinterpret_cast<__m128i*>(norms[half].data());
      const __m128i here = _mm_max_epu16(_mm256_castsi256_si128(most), _mm256_extracti128_si256(most, 1));
      _mm_storeu_si128(kept, panel == 0 ? here : _mm_max_epu16(here, _mm_loadu_si128(kept)));
    }
  }
  for (const size_t half : halves.indices()) {
    for (uint16_t& entry : norms[half]) {
      const uint32_t norm = entry == saturated ? 8 * 128 * 128 : std::max<uint32_t>(entry, 1);
      entry = static_cast<uint16_t>(std::min(32767 * 32767 / norm, saturated - 1));
    }
  }
}

HWY_INLINE __m256i pair_sums(__m256i bytes) { return _mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes); }

// The pairs of a group that must go: those that could saturate, and the greatest of a lane that is out of
// bounds.
HWY_INLINE __m256i offending_pairs(__m256i bytes, __m256i bounds) {
  const __m256i squares = pair_squares(bytes);
  const __m256i norms =
      across_steps(squares, [](__m256i a, __m256i b) ATTN_RUN_LAMBDA { return _mm256_adds_epu16(a, b); });
  const __m256i within = _mm256_cmpeq_epi16(_mm256_min_epu16(norms, bounds), norms);
  return _mm256_or_si256(
      _mm256_cmpgt_epi16(_mm256_abs_epi16(pair_sums(bytes)), _mm256_set1_epi16(128)),
      _mm256_andnot_si256(within, _mm256_cmpeq_epi16(squares, greatest_across_steps(squares))));
}

// Fills a row's groups from its bytes, less the steps that it sets aside. `marks` is scratch, [inputs / 32 +
// 8].
inline void fill_short_groups(const std::byte* bytes, const uint16_t* bounds, uint8_t* marks,
                              const Prepared& prepared, size_t row) {
  const size_t groups = prepared.groups.rows;
  for (size_t index = 0; index < groups; ++index) {
    const __m256i whole = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes) + index);
    const __m256i most = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bounds) + index);
    __m256i kept = whole;
    __m256i offenders = offending_pairs(kept, most);
    do {
      kept = _mm256_and_si256(kept, _mm256_cmpeq_epi32(offenders, _mm256_setzero_si256()));
      offenders = offending_pairs(kept, most);
    } while (_mm256_testz_si256(offenders, offenders) == 0);
    marks[index] = ~_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(kept, whole)));

    const __m256i sums = across_steps(
        pair_sums(kept), [](__m256i a, __m256i b) ATTN_RUN_LAMBDA { return _mm256_add_epi16(a, b); });
    const __m256i starts = _mm256_mullo_epi16(sums, _mm256_set1_epi16(-128));
    InputGroup& group = prepared.groups[index][row];
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(group.steps), kept);
    group.starts[0] = _mm256_extract_epi32(starts, 0);
    group.starts[1] = _mm256_extract_epi32(starts, 4);
  }
  std::memset(marks + groups, 0, sizeof(uint64_t));
  const std::span<Aside> asides = prepared.asides[row];
  uint32_t count = 0;
  for (size_t index = 0; index < groups; index += sizeof(uint64_t)) {
    uint64_t marked = 0;
    std::memcpy(&marked, marks + index, sizeof marked);
    for (; marked != 0; marked &= marked - 1) {
      const auto step = static_cast<uint32_t>(index * group_steps + std::countr_zero(marked));
      asides[++count] = {step, reinterpret_cast<const int32_t*>(bytes)[step]};
    }
  }
  asides[0].step = count;
}

inline void add_asides(Matrix<const Aside> asides, const std::byte* panel, int32_t* sums) {
  for (size_t row = 0; row < asides.rows; ++row, sums += panel_width) {
    Ints line[Line::size];
    ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) line[v] = load(sums + v * lanes);
    for (const Aside& aside : asides[row].subspan(1, asides[row][0].step)) {
      const auto* weights = reinterpret_cast<const int32_t*>(panel) + aside.step * panel_width;
      const Ints x = hn::Set(ints, aside.inputs);
      // The product is symmetric, and this way round the part that is worked out once is the inputs'.
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) line[v] =
          dot<true>(load(weights + v * lanes), x, line[v]);
    }
    ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) store(line[v], sums + v * lanes);
  }
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
#endif
