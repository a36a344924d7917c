// softmax(q k^T) v over a paged cache, for a tile of queries that share a key-value head.
#pragma once

#include <utility>

#include "activation.h"
#include "rows.h"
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

// Below, a head is taken in blocks of 64 channels, or is one narrow block.

// A head's vector as rotated bytes. Rotating both queries and keys multiplies their products by `block`.
template <size_t block>
HWY_INLINE float head_to_bytes(const float* head, size_t width, int offset, std::byte* out) {
  alignas(64) float scratch[max_head_size];
  return rotate_to_bytes<block>(
      block == narrow_head ? block : width, [=](size_t i) ATTN_RUN_LAMBDA { return load(head + i); }, offset,
      scratch, out);
}

template <size_t block>
void store_as_floats(const Page& page, size_t width, size_t slot, const float* key, const float* value) {
  for (size_t i = 0; i < width; ++i) reinterpret_cast<float*>(page.keys)[i * page_size + slot] = key[i];
  for (size_t i = 0; value != nullptr && i < width; i += block) {
    LineOf<block>::from(value + i).save(reinterpret_cast<float*>(page.values) + i * page_size + slot * block);
  }
}

template <size_t block>
void store_as_bytes(const Page& page, size_t width, size_t slot, const float* key, const float* value) {
  alignas(64) std::byte bytes[max_head_size];
  page.key_scales[slot] = head_to_bytes<block>(key, width, 0, bytes) / block;
  for (size_t i = 0; i < width; i += 4) std::memcpy(page.keys + i * page_size + slot * 4, bytes + i, 4);
  if constexpr (input_offset != 0) {
    if constexpr (block < 4 * lanes) std::memset(bytes + block, 0, block);
    Ints sums = hn::Zero(ints);
    for (size_t i = 0; i < width; i += 4 * lanes) {
      sums = dot<false>(hn::Set(ints, 0x01010101), BytePanel<false>::weights(bytes + i), sums);
    }
    page.key_sums[slot] = hn::GetLane(hn::SumOfLanes(ints, sums));
  }
  if (value == nullptr) return;

  // A value's scale stays finite, since the page's next owner multiplies it by 0. NaN goes to the key.
  const float scale = head_to_bytes<block>(value, width, 0, bytes) / block;
  page.value_scales[slot] = scale < infinity ? scale : 0;
  if (!(scale < infinity)) page.key_scales[slot] = not_a_number;
  for (size_t first = 0; first < width; first += block) {
    std::byte* row = page.values + first * page_size + slot / 4 * 4 * block + slot % 4;
    ATTN_RUN_UNROLL for (size_t i = 0; i < block; ++i) row[4 * i] = bytes[first + i];
  }
}

inline void store_position(const HeadCache& cache, size_t position, const float* key, const float* value) {
  const auto [int8, width] = cache.format;
  const auto store_as = width == narrow_head
                            ? (int8 ? store_as_bytes<narrow_head> : store_as_floats<narrow_head>)
                            : (int8 ? store_as_bytes<panel_width> : store_as_floats<panel_width>);
  store_as(Page(cache, position / page_size), width, position % page_size, key, value);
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

// A tile's scores, over the pages that any of its queries sees.
template <bool int8>
class Scores {
 public:
  Range keys;   // that any query sees
  Range pages;  // that hold them

  Scores(const HeadCache& cache, std::span<const Query> queries, float scale, float* scratch)
      : keys(queries[0].keys), rows_{scratch, queries.size()} {
    for (const Query& query : queries)
      keys = {std::min(keys.begin, query.keys.begin), std::max(keys.end, query.keys.end)};
    pages = {keys.begin / page_size, divide_up(keys.end, page_size)};
    rows_.stride = rows_.columns = pages.size() * page_size;

    const size_t width = cache.format.width;
    const size_t query_bytes = width * (int8 ? 1 : 4);
    alignas(64) std::byte inputs[tile_rows * max_head_size * (int8 ? 1 : 4)];
    for (size_t r = 0; r < queries.size(); ++r) {
      slopes_[r] = scale * log2_e;
      if constexpr (int8) {
        std::byte* bytes = inputs + r * query_bytes;
        slopes_[r] *= width == narrow_head
                          ? head_to_bytes<narrow_head>(queries[r].q, width, input_offset, bytes)
                          : head_to_bytes<panel_width>(queries[r].q, width, input_offset, bytes);
      } else {
        std::memcpy(inputs + r * query_bytes, queries[r].q, query_bytes);
      }
    }
    for (const size_t index : pages.indices()) {
      const Page page(cache, index);
      const std::byte* ahead =
          index + 1 < pages.end ? cache.page(index + 1) : Page(cache, pages.begin).values;
      if constexpr (int8) {
        prefetch(ahead + cache.format.panel_bytes(), 2 * page_size * 4);
        prefetch(page.value_scales, page_size * 4);
      }
      score_page(page, {inputs, query_bytes, page.keys, query_bytes / 4, ahead},
                 &rows_[0][(index - pages.begin) * page_size]);
    }
    for (size_t r = 0; r < queries.size(); ++r) {
      const Query& query = queries[r];
      if (query.bias != nullptr || query.cap != 0) adjust(r, query);
      mask(rows_[r], {query.keys.begin - first_key(), query.keys.end - first_key()});
      for (size_t key = std::max(query.hidden.begin, keys.begin); key < std::min(query.hidden.end, keys.end);
           ++key)
        rows_[r][key - first_key()] = -infinity;
      tops_[r] = maximum(rows_[r]);
    }
  }

  // The position of each row's first cell.
  size_t first_key() const { return pages.begin * page_size; }
  Rows rows() const { return rows_; }

  // Turns row r into unnormalized weights, and returns their total.
  float exponentiate(size_t r) const {
    constexpr Accuracy accuracy = int8 ? Accuracy::rough : Accuracy::fine;
    const Floats top = all(tops_[r]);
    const Floats slope = all(slopes_[r]);
    const std::span<float> row = rows_[r];
    Sum total;
    for (size_t offset = 0; offset < row.size(); offset += page_size) {
      Line line = Line::from(&row[offset]);
      ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
        line.vectors[v] = exp2<accuracy>((line.vectors[v] - top) * slope);
        total.add(v, line.vectors[v]);
      }
      line.save(&row[offset]);
    }
    return total.total();
  }

 private:
  HWY_INLINE void score_page(const Page& page, const TileWork& work, float* out) const {
    const size_t stride = rows_.stride;
    if constexpr (int8) {
      tile_of<BytePanel<true>>(
          rows_.rows, work,
          [&](size_t /*row*/, size_t key) ATTN_RUN_LAMBDA { return offset_correction(page.key_sums + key); },
          [&](size_t row, size_t key, Ints sums) ATTN_RUN_LAMBDA {
            store(hn::ConvertTo(floats, sums) * load(page.key_scales + key), out + row * stride + key);
          });
    } else {
      tile_of<FloatPanel<float>>(
          rows_.rows, work, [](size_t /*row*/, size_t /*key*/) ATTN_RUN_LAMBDA { return all(0); },
          [&](size_t row, size_t key, Floats sums)
              ATTN_RUN_LAMBDA { store(sums, out + row * stride + key); });
    }
  }

  // The cap and the bias apply to scaled scores, so the row's slope is used up here.
  HWY_NOINLINE void adjust(size_t r, const Query& query) {
    const Floats slope = all(std::exchange(slopes_[r], 1));
    for (size_t i = 0; i < rows_.columns; i += lanes) {
      Floats score = load(&rows_[r][i]) * slope;
      if (query.cap != 0) score = capped(score, query.cap * log2_e);
      if (query.bias != nullptr) score += load(query.bias + first_key() + i);
      store(score, &rows_[r][i]);
    }
  }

  static HWY_INLINE void mask(std::span<float> row, Range seen) {
    for (size_t i = 0; i < seen.begin; i += lanes) {
      store(
          hn::IfThenElse(hn::FirstN(floats, std::min(lanes, seen.begin - i)), all(-infinity), load(&row[i])),
          &row[i]);
    }
    for (size_t i = seen.end / lanes * lanes; i < row.size(); i += lanes) {
      store(
          hn::IfThenElse(hn::FirstN(floats, seen.end - std::min(i, seen.end)), load(&row[i]), all(-infinity)),
          &row[i]);
    }
  }

  Rows rows_;
  float slopes_[tile_rows];  // from a score to a power of 2
  float tops_[tile_rows];
};

// The weights of an int8 tile, with each value's scale folded in, as bytes with a scale per page.
struct WeightBytes {
  Matrix<std::byte> codes;  // [queries][keys]
  Rows scales;              // [queries][pages]

  HWY_INLINE void fill(const HeadCache& cache, const Scores<true>& scores) const {
    const Rows weights = scores.rows();
    for (size_t page = 0; page < scores.pages.size(); ++page) {
      const Line value_scales = Line::from(Page(cache, scores.pages.begin + page).value_scales);
      for (size_t r = 0; r < weights.rows; ++r) {
        Line line = Line::from(&weights[r][page * page_size]);
        Floats peaks = all(1e-30F);
        ATTN_RUN_UNROLL for (size_t v = 0; v < Line::size; ++v) {
          line.vectors[v] *= value_scales.vectors[v];
          peaks = hn::Max(peaks, line.vectors[v]);
        }
        const float peak = greatest_lane(peaks);
        scales[r][page] = peak * (1.F / 127);
        store_bytes<page_size>(
            [&](size_t i)
                ATTN_RUN_LAMBDA { return fused(line.vectors[i / lanes], all(127 / peak), all(rounder)); },
            &codes[r][page * page_size]);
      }
    }
  }
};

template <bool int8, size_t block>
void attend_as(const HeadCache& cache, std::span<const Query> queries, float scale, float* scratch) {
  const Scores<int8> scores(cache, queries, scale, scratch);
  const Rows weights = scores.rows();
  const size_t rows = weights.rows;
  float* const spare = scratch + rows * weights.stride;
  const WeightBytes bytes{{reinterpret_cast<std::byte*>(spare), rows, weights.columns},
                          {spare + rows * weights.stride / 4, rows, scores.pages.size()}};
  float totals[tile_rows];
  for (size_t r = 0; r < rows; ++r) totals[r] = scores.exponentiate(r);
  if constexpr (int8) bytes.fill(cache, scores);

  // Values are added in position order. A masked cell adds exactly 0, so a row's neighbours change nothing.
  for (size_t channel = 0; channel < cache.format.width; channel += block) {
    alignas(64) float z[tile_rows][block];
    for (size_t i = 0; i < rows * block; i += lanes) store(all(0), &z[0][0] + i);
    const size_t panel = channel * page_size * (int8 ? 1 : 4);
    for (const size_t index : scores.pages.indices()) {
      const size_t page = index - scores.pages.begin;
      const size_t filled = std::min(page_size, scores.keys.end - index * page_size);
      const std::byte* values = Page(cache, index).values + panel;
      const std::byte* ahead = Page(cache, std::min(index + 1, scores.pages.end - 1)).values + panel;
      if constexpr (int8) {
        tile_of<BytePanel<false, block>>(
            rows,
            {&bytes.codes[0][page * page_size], bytes.codes.stride, values, divide_up(filled, 4), ahead},
            [](size_t /*row*/, size_t /*column*/) ATTN_RUN_LAMBDA { return hn::Zero(ints); },
            [&](size_t row, size_t column, Ints sums) ATTN_RUN_LAMBDA {
              store(fused(hn::ConvertTo(floats, sums), all(bytes.scales[row][page]), load(&z[row][column])),
                    &z[row][column]);
            });
      } else {
        tile_of<FloatPanel<float, block>>(
            rows,
            {reinterpret_cast<std::byte*>(&weights[0][page * page_size]), weights.stride * 4, values, filled,
             ahead},
            [&](size_t row, size_t column) ATTN_RUN_LAMBDA { return load(&z[row][column]); },
            [&](size_t row, size_t column, Floats sums) ATTN_RUN_LAMBDA { store(sums, &z[row][column]); });
      }
    }
    for (size_t r = 0; r < rows; ++r) {
      auto line = LineOf<block>::from(z[r]);
      if constexpr (int8) line.hadamard();
      ATTN_RUN_UNROLL for (Floats& x : line.vectors) x *= all(1 / totals[r]);
      line.save(queries[r].out + channel);
    }
  }
}

template <bool int8>
void attention_weights_as(const HeadCache& cache, std::span<const Query> queries, float scale,
                          float* scratch) {
  const Scores<int8> scores(cache, queries, scale, scratch);
  for (size_t r = 0; r < queries.size(); ++r) {
    const float share = 1 / scores.exponentiate(r);
    const Range keys = queries[r].keys;
    const float* weights = &scores.rows()[r][keys.begin - scores.first_key()];
    float* out = queries[r].out + keys.begin;
#pragma omp simd
    for (size_t i = 0; i < keys.size(); ++i) out[i] = weights[i] * share;
  }
}

inline void attend(const HeadCache& cache, std::span<const Query> queries, float scale, float* scratch) {
  const auto [int8, width] = cache.format;
  const auto run = width == narrow_head
                       ? (int8 ? attend_as<true, narrow_head> : attend_as<false, narrow_head>)
                       : (int8 ? attend_as<true, panel_width> : attend_as<false, panel_width>);
  run(cache, queries, scale, scratch);
}

inline void attention_weights(const HeadCache& cache, std::span<const Query> queries, float scale,
                              float* scratch) {
  (cache.format.int8 ? attention_weights_as<true> : attention_weights_as<false>)(cache, queries, scale,
                                                                                 scratch);
}

}  // namespace attn_run::ATTN_RUN_TARGET
HWY_AFTER_NAMESPACE();
