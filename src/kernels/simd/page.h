// Into the pages of the KV cache. A head is taken in blocks of 64 channels, or is one narrow block.
#pragma once

#include "tile.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// The parts of one head's page; see CacheFormat.
struct Page {
  std::byte* keys;
  float* key_scales;
  int32_t* key_sums;
  std::byte* values;
  float* value_scales;

  HWY_INLINE Page(const HeadCache& cache, size_t index)
      : keys(cache.page(index)),
        key_scales(reinterpret_cast<float*>(keys + cache.format.panel_bytes())),
        key_sums(reinterpret_cast<int32_t*>(key_scales + page_size)),
        values(keys + cache.format.key_bytes()),
        value_scales(reinterpret_cast<float*>(values + cache.format.panel_bytes())) {}
};

// A narrow head's values are rounded as they are, since rotating them gains no accuracy.
template <size_t block>
inline constexpr bool rotates_values = block != narrow_head;

// A few heads' vectors, rotated and about to be rounded to bytes with a scale each. Rotating both queries and
// keys multiplies their products by `block`.
//
// One vector's way is a long chain of steps that wait for each other. So each loop takes all the vectors a
// few steps on, and the processor overlaps them.
template <size_t block, bool rotates = true>
class RotatedHeads {
 public:
  static constexpr size_t most = 8;

  // head(i) points to the i-th.
  template <class Head>
  HWY_INLINE RotatedHeads(size_t count, size_t width, Head head) : width_(width) {
    alignas(64) float peaks[most][lanes];
    for (size_t i = 0; i < count; ++i) {
      const auto source = [from = head(i)](size_t at) ATTN_RUN_LAMBDA { return load(from + at); };
      store(rotate_blocks<block, rotates>(this->width(), source, values_ + i * this->width()), peaks[i]);
    }
    for (size_t i = 0; i < count; ++i) {
      const float peak = fold_lanes(load(peaks[i]), greater_size);
      gains_[i] = 127 / peak;
      units_[i] = peak * (1.F / 127);
    }
  }

  size_t width() const { return block == narrow_head ? block : width_; }

  // What one unit of a byte is worth.
  float unit(size_t i) const { return units_[i]; }

  // Some channels, each with its code plus `offset` in its low byte.
  HWY_INLINE Floats codes(size_t i, size_t channel, int offset = 0) const {
    return fused(load(values_ + i * width() + channel), all(gains_[i]),
                 all(rounder + static_cast<float>(offset)));
  }

  HWY_INLINE void save_bytes(size_t i, int offset, std::byte* out) const {
    for (size_t first = 0; first < width(); first += block)
      store_bytes<block>([&](size_t at) ATTN_RUN_LAMBDA { return codes(i, first + at, offset); },
                         out + first);
  }

 private:
  alignas(64) float values_[most * (block == narrow_head ? block : max_head_size)];
  float gains_[most];
  float units_[most];
  size_t width_;
};

template <size_t block>
void store_as_floats(const Page& page, size_t slot, ConstRows keys, ConstRows values) {
  for (size_t i = 0; i < keys.columns; ++i) {
    for (size_t r = 0; r < keys.rows; ++r)
      reinterpret_cast<float*>(page.keys)[i * page_size + slot + r] = keys[r][i];
  }
  for (size_t r = 0; r < values.rows; ++r) {
    for (size_t i = 0; i < values.columns; i += block)
      LineOf<block>::from(&values[r][i])
          .save(reinterpret_cast<float*>(page.values) + i * page_size + (slot + r) * block);
  }
}

template <size_t block>
HWY_INLINE void store_key_bytes(const Page& page, size_t slot, ConstRows keys) {
  const RotatedHeads<block> heads(keys.rows, keys.columns, [&](size_t r) { return keys[r].data(); });
  const size_t width = heads.width();
  alignas(64) std::byte bytes[heads.most][block == narrow_head ? block : max_head_size];
  for (size_t r = 0; r < keys.rows; ++r) {
    heads.save_bytes(r, 0, bytes[r]);
    page.key_scales[slot + r] = heads.unit(r) / block;
  }
  for (size_t r = 0; input_offset != 0 && r < keys.rows; ++r) {
    Ints sums = hn::Zero(ints);
    for (size_t i = 0; i < width; i += lanes) sums += bits_of(heads.codes(r, i)) - bits_of(all(rounder));
    page.key_sums[slot + r] = hn::GetLane(hn::SumOfLanes(ints, sums));
  }
  for (size_t r = 0; r < keys.rows; ++r) {
    for (size_t first = 0; first < width; first += block) {
      ATTN_RUN_UNROLL for (size_t i = first; i < first + block; i += 4)
          std::memcpy(page.keys + i * page_size + (slot + r) * 4, &bytes[r][i], 4);
    }
  }
}

// Four positions share each word of a panel. Unless all four are here, another thread may have the others.
template <size_t block>
HWY_INLINE void store_value_bytes(const Page& page, size_t slot, ConstRows values) {
  const RotatedHeads<block, rotates_values<block>> heads(values.rows, values.columns,
                                                         [&](size_t r) { return values[r].data(); });
  for (size_t r = 0; r < values.rows; ++r) {
    // A value's scale stays finite, since the page's next owner multiplies it by 0. NaN goes to the key.
    const float scale = heads.unit(r) / (rotates_values<block> ? block : 1);
    page.value_scales[slot + r] = scale < infinity ? scale : 0;
    if (!(scale < infinity)) page.key_scales[slot + r] = not_a_number;
  }
  for (size_t first = 0; first < heads.width(); first += block) {
    for (size_t r = 0; r < values.rows;) {
      std::byte* words = page.values + first * page_size + (slot + r) / 4 * 4 * block;
      if ((slot + r) % 4 == 0 && r + 4 <= values.rows) {
        ATTN_RUN_UNROLL for (size_t i = 0; i < block; i += lanes) {
          const auto byte = [&](size_t j) ATTN_RUN_LAMBDA {
            return bits_of(heads.codes(r + j, first + i)) & hn::Set(ints, 0xFF);
          };
          store(byte(0) | hn::ShiftLeft<8>(byte(1)) | hn::ShiftLeft<16>(byte(2)) | hn::ShiftLeft<24>(byte(3)),
                reinterpret_cast<int32_t*>(words) + i);
        }
        r += 4;
      } else {
        alignas(64) std::byte bytes[block];
        store_bytes<block>([&](size_t i) ATTN_RUN_LAMBDA { return heads.codes(r, first + i); }, bytes);
        words += (slot + r++) % 4;
        ATTN_RUN_UNROLL for (size_t i = 0; i < block; ++i) words[4 * i] = bytes[i];
      }
    }
  }
}

template <size_t block>
void store_as_bytes(const Page& page, size_t slot, ConstRows keys, ConstRows values) {
  store_key_bytes<block>(page, slot, keys);
  store_value_bytes<block>(page, slot, values);
}

inline void store_positions(const HeadCache& cache, size_t position, ConstRows keys, ConstRows values) {
  constexpr size_t most = RotatedHeads<panel_width>::most;
  const auto [int8, width] = cache.format;
  const auto store_as = width == narrow_head
                            ? (int8 ? store_as_bytes<narrow_head> : store_as_floats<narrow_head>)
                            : (int8 ? store_as_bytes<panel_width> : store_as_floats<panel_width>);
  for (Range part; (part.begin = part.end) < keys.rows;) {
    const size_t first = position + part.begin;
    part.end = std::min(keys.rows, part.begin + most - first % most);
    store_as(Page(cache, first / page_size), first % page_size, keys.slice(part),
             values.rows != 0 ? values.slice(part) : values);
  }
}

inline void copy_positions(const HeadCache& from, const HeadCache& to, size_t positions) {
  const auto copy_starts = [source = from.page(0), target = to.page(0)](Range bytes, size_t stride,
                                                                        size_t count) {
    for (size_t start = bytes.begin; start < bytes.end; start += stride) {
      for (size_t at = start; at < start + count; at += 64) std::memcpy(target + at, source + at, 64);
    }
  };
  // Keys and all scales are rows of four bytes a position. Values lie position by position, in panels.
  const CacheFormat format = from.format;
  const size_t values_end = format.key_bytes() + format.panel_bytes();
  const size_t position_bytes = std::min(format.width, panel_width) * (format.int8 ? 1 : 4);
  copy_starts({0, format.key_bytes()}, 4 * page_size, 4 * positions);
  copy_starts({format.key_bytes(), values_end}, position_bytes * page_size,
              position_bytes * round_up(positions, 4));
  copy_starts({values_end, format.bytes()}, 4 * page_size, 4 * positions);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
