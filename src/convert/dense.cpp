#include "dense.h"

#include <algorithm>
#include <cmath>

namespace attn_run {
namespace {

// Finishes 64 rows of U in one panel, given their `corner` on the diagonal. The corner is finished by itself.
void solve_rows(Rows corner, Rows rows) {
  for (size_t i = 0; i < panel_width; ++i) {
    for (size_t k = 0; k < i; ++k) add_scaled(-corner[k][i], rows[k], rows[i]);
    const float pivot = rows.data == corner.data ? std::sqrt(corner[i][i]) : corner[i][i];
    float* row = rows[i].data();
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c) row[c] /= pivot;
  }
}

}  // namespace

// Rows that lie a large power of two apart would crowd into the same sets of the cache, so wide ones get a
// gap.
Dense::Dense(size_t row_count, size_t column_count)
    : Rows{nullptr, row_count, column_count, column_count + (column_count > panel_width ? 16 : 0)} {
  constexpr size_t most_heap_bytes = 8 << 20;
  if (const size_t bytes = rows * stride * sizeof(float); bytes <= most_heap_bytes) {
    small_.resize(bytes / sizeof(CacheLine));
    data = reinterpret_cast<float*>(small_.data());
  } else {
    large_ = Buffer(bytes, Buffer::Pages::huge);
    data = large_.as<float>().data();
  }
}

void for_each_with_scratch(const Compute& compute, size_t count, size_t rows,
                           const std::function<void(size_t, Rows)>& work) {
  const size_t threads = std::min(compute.threads, count);
  const Dense scratch(threads * rows, panel_width);
  parallel_for(compute.threads, threads, [&](size_t thread) {
    for (const size_t index : even_part(count, thread, threads).indices())
      work(index, scratch.slice({thread * rows, (thread + 1) * rows}));
  });
}

void copy_rows(ConstRows from, Rows to) {
  for (size_t row = 0; row < from.rows; ++row) std::ranges::copy(from[row], to[row].begin());
}

void transpose(ConstRows from, Rows to) {
  constexpr size_t strip = 16;
  for (size_t first = 0; first < from.rows; first += strip) {
    for (size_t column = 0; column < from.columns; ++column) {
      for (size_t row = first; row < std::min(first + strip, from.rows); ++row)
        to[column][row] = from[row][column];
    }
  }
}

// Each pass takes two of the transform's six levels.
void rotate_columns(Rows square) {
  for (size_t distance = 1; distance < panel_width; distance *= 4) {
    for (size_t row = 0; row < panel_width; ++row) {
      if ((row & 3 * distance) != 0) continue;
      float* a = square[row].data();
      float* b = square[row + distance].data();
      float* c = square[row + 2 * distance].data();
      float* d = square[row + 3 * distance].data();
#pragma omp simd
      for (size_t i = 0; i < panel_width; ++i) {
        const float low_sum = a[i] + b[i];
        const float low_difference = a[i] - b[i];
        const float high_sum = c[i] + d[i];
        const float high_difference = c[i] - d[i];
        a[i] = low_sum + high_sum;
        b[i] = low_difference + high_difference;
        c[i] = low_sum - high_sum;
        d[i] = low_difference - high_difference;
      }
    }
  }
}

void add_product(const Kernels& kernels, ConstRows left, ConstRows panel, Rows out) {
  if (panel.rows == 0) return;
  constexpr size_t most_rows = 32 * tile_rows;
  alignas(64) static constexpr float no_bias[panel_width] = {};
  alignas(64) std::byte scratch[multiply_scratch(most_rows)];
  const Linear linear{PanelFormat::f32, panel.rows, panel_width,
                      reinterpret_cast<const std::byte*>(panel.data), no_bias};
  const Product product{.linear = &linear, .input = left, .output = out, .epilogue = {.add = true}};
  for (size_t first = 0; first < left.rows; first += most_rows) {
    kernels.multiply(product, 0, {first, std::min(first + most_rows, left.rows)}, linear.panels, scratch);
  }
}

// Each block of 64 rows is finished in turn, by products of the rows above it.
void cholesky(Rows matrix, const Compute& compute) {
  const size_t blocks = matrix.columns / panel_width;
  const Dense negated(panel_width, matrix.columns);
  // U again, as the tile reads it: panel j has the j + 1 blocks down to the diagonal.
  const auto panel_start = [](size_t j) { return j * (j + 1) / 2 * panel_width; };
  const Dense panels(panel_start(blocks), panel_width);
  const auto panel = [&](size_t j, Range rows) {
    return panels.slice({panel_start(j) + rows.begin, panel_start(j) + rows.end});
  };
  for (size_t i = 0; i < blocks; ++i) {
    const Range above{0, block(i).begin};
    transpose(panel(i, above), negated);
    for (size_t row = 0; row < panel_width; ++row) {
      for (float& value : negated[row].first(above.size())) value = -value;
    }
    const auto finish = [&](size_t j) {
      const Rows square = matrix.slice(block(i)).columns_from(block(j).begin, panel_width);
      copy_rows(square, panel(j, block(i)));
      add_product(*compute.kernels, negated, panel(j, above), panel(j, block(i)));
      solve_rows(panel(i, block(i)), panel(j, block(i)));
      copy_rows(panel(j, block(i)), square);
    };
    finish(i);
    parallel_for(compute.threads, blocks - i - 1, [&](size_t after) { finish(i + 1 + after); });
  }
}

}  // namespace attn_run
