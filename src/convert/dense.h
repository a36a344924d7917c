// Plain f32 linear algebra on the kernels' tile, so that it is fast and the same on every CPU.
#pragma once

#include "attn_run/base/memory.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

// A zeroed matrix that owns its memory. Its columns are a multiple of 64.
class Dense : public Rows {
 public:
  Dense(size_t row_count, size_t column_count)
      : Rows{nullptr, row_count, column_count}, memory_(row_count * column_count * sizeof(float)) {
    data = memory_.as<float>().data();
  }

 private:
  Buffer memory_;
};

// to += factor * from
inline void add_scaled(float factor, std::span<const float> from, std::span<float> to) {
#pragma omp simd
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

// to = from^T
void transpose(ConstRows from, Rows to);

// out += left * panel, for left [rows, n], panel [n, 64] with no gaps, and out [rows, 64]. n is a multiple
// of 16.
void add_product(const Kernels& kernels, ConstRows left, ConstRows panel, Rows out);

// x^T x. Only the blocks on and above the diagonal are filled.
Dense gram_matrix(ConstRows x, const Compute& compute);

// Turns the upper triangle of a positive definite matrix into the U for which U^T U is that matrix.
void cholesky(Rows matrix, const Compute& compute);

}  // namespace attn_run
