#pragma once

#include <vector>

#include "checkpoint.h"

namespace attn_run {

// What LoRA adds to one matrix: scale * B A. All are float tensors that fit the matrix.
struct LowRankUpdate {
  const Source* a = nullptr;          // [rank, inputs]
  const Source* b = nullptr;          // [outputs, rank]
  const Source* magnitude = nullptr;  // DoRA only: the length that each output's weights then get, [outputs]
  float scale = 1;
  bool inputs_first = false;  // the matrix is [inputs, outputs]
};

// `base` with the update, in f32. Its rows are computed as they are read.
Source merged_source(const Source& base, const LowRankUpdate& update, const Kernels& kernels);

// `base` as `rows` rows in f32, with row indices[i] taken from row i of `others`. Those must cover any rows
// that `base` lacks.
Source with_rows_replaced(const Source& base, size_t rows, const std::vector<size_t>& indices,
                          const Source& others);

// A tensor of one dimension.
Source floats_source(std::vector<float> values);

}  // namespace attn_run
