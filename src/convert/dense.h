// Plain f32 linear algebra on the kernels' tile, so that it is fast and the same on every CPU.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "attn_run/base/memory.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

// A zeroed matrix that owns its memory. Its columns are a multiple of 64.
class Dense : public Rows {
 public:
  Dense(size_t row_count, size_t column_count);

 private:
  struct alignas(64) CacheLine {
    std::array<float, 16> values;
  };

  // Thousands of small ones come and go, and the heap gives them the same pages. Large ones need huge pages.
  std::vector<CacheLine> small_;
  Buffer large_;
};

// A number for each column of a panel.
using PanelRow = std::array<float, panel_width>;

// The `index`th 64 rows or columns.
constexpr Range block(size_t index) { return {index * panel_width, (index + 1) * panel_width}; }

// to += factor * from
inline void add_scaled(float factor, std::span<const float> from, std::span<float> to) {
#pragma omp simd
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

// Calls work(index, scratch) for each index below `count`. `scratch` is a thread's own, [rows, 64].
void for_each_with_scratch(const Compute& compute, size_t count, size_t rows,
                           const std::function<void(size_t, Rows)>& work);

void copy_rows(ConstRows from, Rows to);

// to = from^T
void transpose(ConstRows from, Rows to);

// Multiplies each column of [64, 64] by the Hadamard matrix, as Kernels::hadamard does a row.
void rotate_columns(Rows square);

// out += left * panel, for left [rows, n], panel [n, 64] with no gaps, and out [rows, 64]. n is a multiple
// of 16.
void add_product(const Kernels& kernels, ConstRows left, ConstRows panel, Rows out);

// Turns the upper triangle of a positive definite matrix into the U for which U^T U is that matrix.
void cholesky(Rows matrix, const Compute& compute);

}  // namespace attn_run
