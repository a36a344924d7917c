// softmax(q k^T) v over a paged cache, for a tile of queries that share a key-value head.
#pragma once

#include <utility>

#include "activation.h"
#include "page.h"
#include "rows.h"

HWY_BEFORE_NAMESPACE();
namespace attn_run::ATTN_RUN_TARGET {

// The scores leave out the last half of a page if no query sees it.
inline constexpr size_t half_page = page_size / 2;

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
    rows_.stride = pages.size() * page_size;
    rows_.columns = round_up(keys.end - first_key(), half_page);

    const size_t width = cache.format.width;
    const size_t query_bytes = width * (int8 ? 1 : 4);
    alignas(64) std::byte inputs[tile_rows * max_head_size * (int8 ? 1 : 4)];
    for (size_t r = 0; r < queries.size(); ++r) {
      slopes_[r] = scale * log2_e;
      if constexpr (!int8) std::memcpy(inputs + r * query_bytes, queries[r].q, query_bytes);
    }
    if constexpr (int8)
      width == narrow_head ? round_queries<narrow_head>(queries, width, inputs)
                           : round_queries<panel_width>(queries, width, inputs);
    for (const size_t index : pages.indices()) {
      const Page page(cache, index);
      const std::byte* ahead =
          index + 1 < pages.end ? cache.page(index + 1) : Page(cache, pages.begin).values;
      if constexpr (int8) {
        prefetch(ahead + cache.format.panel_bytes(), 2 * page_size * 4);
        prefetch(page.value_scales, page_size * 4);
      }
      const TileWork work{inputs, query_bytes, page.keys, query_bytes / 4, ahead};
      const size_t first = (index - pages.begin) * page_size;
      first + half_page == rows_.columns ? score_page<half_page>(page, work, rows_.data + first)
                                         : score_page<page_size>(page, work, rows_.data + first);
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
  HWY_INLINE float exponentiate(size_t r) const {
    constexpr Accuracy accuracy = int8 ? Accuracy::rough : Accuracy::fine;
    const Floats top = all(tops_[r]);
    const Floats slope = all(slopes_[r]);
    const std::span<float> row = rows_[r];
    Sum total;
    for (size_t offset = 0; offset < row.size(); offset += half_page) {
      auto line = LineOf<half_page>::from(&row[offset]);
      ATTN_RUN_UNROLL for (size_t v = 0; v < line.size; ++v) {
        line.vectors[v] = exp2<accuracy>((line.vectors[v] - top) * slope);
        total.add(v, line.vectors[v]);
      }
      line.save(&row[offset]);
    }
    return total.total();
  }

 private:
  template <size_t block>
  HWY_INLINE void round_queries(std::span<const Query> queries, size_t width, std::byte* out) {
    const RotatedHeads<block> heads(queries.size(), width, [&](size_t r) { return queries[r].q; });
    for (size_t r = 0; r < queries.size(); ++r) {
      heads.save_bytes(r, input_offset, out + r * width);
      slopes_[r] *= heads.unit(r);
    }
  }

  template <size_t columns>
  HWY_INLINE void score_page(const Page& page, const TileWork& work, float* out) const {
    const size_t stride = rows_.stride;
    if constexpr (int8) {
      tile_of<BytePanel<true, columns, page_size>>(
          rows_.rows, work,
          [&](size_t /*row*/, size_t key) ATTN_RUN_LAMBDA { return offset_correction(page.key_sums + key); },
          [&](size_t row, size_t key, Ints sums) ATTN_RUN_LAMBDA {
            store(hn::ConvertTo(floats, sums) * load(page.key_scales + key), out + row * stride + key);
          });
    } else {
      tile_of<FloatPanel<float, columns, page_size>>(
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
    const size_t whole = weights.columns / page_size;
    const auto scales_on = [&](size_t page) ATTN_RUN_LAMBDA {
      return Page(cache, scores.pages.begin + page).value_scales;
    };
    for (size_t page = 0; page < whole; ++page) fill_page<page_size>(weights, page, scales_on(page));
    if (whole < scores.pages.size()) fill_page<half_page>(weights, whole, scales_on(whole));
  }

  // In two loops, as in RotatedHeads.
  template <size_t keys>
  HWY_INLINE void fill_page(Rows weights, size_t page, const float* value_scales) const {
    const auto factors = LineOf<keys>::from(value_scales);
    const auto scaled = [&](size_t r, size_t i) ATTN_RUN_LAMBDA {
      return load(&weights[r][page * page_size + i]) * factors.vectors[i / lanes];
    };
    float gains[tile_rows];
    for (size_t r = 0; r < weights.rows; ++r) {
      Floats peaks = all(1e-30F);
      ATTN_RUN_UNROLL for (size_t i = 0; i < keys; i += lanes) peaks = hn::Max(peaks, scaled(r, i));
      const float peak = greatest_lane(peaks);
      scales[r][page] = peak * (1.F / 127);
      gains[r] = 127 / peak;
    }
    for (size_t r = 0; r < weights.rows; ++r) {
      store_bytes<keys>([&](size_t i)
                            ATTN_RUN_LAMBDA { return fused(scaled(r, i), all(gains[r]), all(rounder)); },
                        &codes[r][page * page_size]);
    }
  }
};

template <bool int8, size_t block>
void attend_as(const HeadCache& cache, std::span<const Query> queries, float scale, float* scratch) {
  const Scores<int8> scores(cache, queries, scale, scratch);
  const Rows weights = scores.rows();
  const size_t rows = weights.rows;
  float* const spare = scratch + rows * weights.stride;
  const WeightBytes bytes{{reinterpret_cast<std::byte*>(spare), rows, weights.stride},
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
      if constexpr (int8 && rotates_values<block>) line.hadamard();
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
