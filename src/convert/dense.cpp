#include "dense.h"

#include <algorithm>
#include <cmath>

namespace attn_run {
namespace {

Range block(size_t index) { return {index * panel_width, (index + 1) * panel_width}; }

Dense copy_of_panel(ConstRows matrix, size_t index) {
  Dense panel(matrix.rows, panel_width);
  for (size_t row = 0; row < matrix.rows; ++row) {
    std::ranges::copy(matrix[row].subspan(block(index).begin, panel_width), panel[row].begin());
  }
  return panel;
}

// Finishes 64 rows of U in one panel, given their `corner` on the diagonal. The corner is finished by itself.
void solve_rows(Rows corner, Rows rows) {
  for (size_t i = 0; i < panel_width; ++i) {
    for (size_t k = 0; k < i; ++k) add_scaled(-corner[k][i], rows[k], rows[i]);
    const float pivot = rows.data == corner.data ? std::sqrt(corner[i][i]) : corner[i][i];
    for (float& value : rows[i]) value /= pivot;
  }
}

}  // namespace

void transpose(ConstRows from, Rows to) {
  constexpr size_t strip = 16;
  for (size_t first = 0; first < from.rows; first += strip) {
    for (size_t column = 0; column < from.columns; ++column) {
      for (size_t row = first; row < std::min(first + strip, from.rows); ++row)
        to[column][row] = from[row][column];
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

Dense gram_matrix(ConstRows x, const Compute& compute) {
  constexpr size_t most_rows = 576;  // a stretch whose transpose stays in the cache
  Dense gram(x.columns, x.columns);
  const Dense transposed(x.columns, most_rows);
  for (size_t first = 0; first < x.rows; first += most_rows) {
    const ConstRows stretch = x.slice({first, std::min(first + most_rows, x.rows / 16 * 16)});
    transpose(stretch, transposed);
    parallel_for(compute.threads, x.columns / panel_width, [&](size_t index) {
      add_product(*compute.kernels, transposed.slice({0, block(index).end}), copy_of_panel(stretch, index),
                  gram.columns_from(block(index).begin, panel_width));
    });
  }
  return gram;
}

void cholesky(Rows matrix, const Compute& compute) {
  const size_t blocks = matrix.columns / panel_width;
  const Dense negated(panel_width, matrix.columns);
  for (size_t i = 0; i < blocks; ++i) {
    const ConstRows done = matrix.slice({0, block(i).begin});
    transpose(done.columns_from(block(i).begin, panel_width), negated);
    for (size_t row = 0; row < panel_width; ++row) {
      for (float& value : negated[row].first(done.rows)) value = -value;
    }
    const auto part = [&](size_t j) {
      return matrix.slice(block(i)).columns_from(block(j).begin, panel_width);
    };
    const auto finish = [&](size_t j) {
      add_product(*compute.kernels, negated, copy_of_panel(done, j), part(j));
      solve_rows(part(i), part(j));
    };
    finish(i);
    parallel_for(compute.threads, blocks - i - 1, [&](size_t after) { finish(i + 1 + after); });
  }
}

}  // namespace attn_run
