// Merging LoRA as a checkpoint is read, so that no merged copy of the model is ever whole in memory.
//
// Whichever way a matrix is stored, its update is `left` [rows, rank] times `right` [rank, columns]. That is
// a layer's product with `right` as the weights, so the same kernel computes it, with the same bits on every
// CPU. The kernel wants several rows at once, and a Source is asked for one. So a thread merges a block of
// rows, and keeps it for the reads that follow.
#include "lora.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <memory>

#include "panels.h"

namespace attn_run {
namespace {

// Gate and up are read by turns, this many rows of each.
constexpr size_t block_rows = panel_width / 2;

// `out` has room for the row.
void read_row(const Source& source, size_t row, std::span<float> out) {
  std::vector<float> scratch(source.type == DType::f32 ? out.size() : 0);
  widen(source.type, {source.row(row, scratch.data()), out.size() * size_of(source.type)}, out);
}

// Calls visit(row, column, value) for a matrix, or for its transpose.
template <class Visit>
void for_each_value(const Source& source, bool transpose, Visit visit) {
  for (size_t row = 0; row < source.shape[0]; ++row) {
    const std::vector<float> values = read_floats(source, row);
    for (size_t column = 0; column < values.size(); ++column)
      visit(transpose ? column : row, transpose ? row : column, values[column]);
  }
  source.release({0, source.shape[0]});
}

class MergedMatrix {
 public:
  MergedMatrix(const Source& base, const LowRankUpdate& update, const Kernels& kernels)
      : base_(base),
        kernels_(kernels),
        rows_(base.shape[0]),
        columns_(base.shape[1]),
        rank_(update.a->shape[0]),
        left_(rows_ * rank_),
        right_((rank_ + 1) * padded(columns_) * sizeof(float)) {
    const bool transpose = update.inputs_first;
    for_each_value(transpose ? *update.a : *update.b, transpose,
                   [&](size_t row, size_t k, float value) { left_[row * rank_ + k] = update.scale * value; });
    for_each_value(transpose ? *update.b : *update.a, transpose, [&](size_t k, size_t column, float value) {
      right_.as<float>()[(column / panel_width * rank_ + k) * panel_width + column % panel_width] = value;
    });
    if (update.magnitude == nullptr) return;
    if (transpose) {
      column_factors_ = factors_for(read_floats(*update.magnitude));
    } else {
      row_lengths_ = read_floats(*update.magnitude);
    }
  }

  void read(size_t row, float* out) const {
    thread_local Block block;
    if (block.matrix != id_ || !block.rows.contains(row)) {
      merge(row / block_rows * block_rows, block);
      block.matrix = id_;
    }
    const float* values = block.values[row - block.rows.begin].data();
    const float factor = row_lengths_.empty() ? 1 : row_lengths_[row] / length_of(values, out);
    if (column_factors_.empty()) {
#pragma omp simd
      for (size_t i = 0; i < columns_; ++i) out[i] = values[i] * factor;
    } else {
#pragma omp simd
      for (size_t i = 0; i < columns_; ++i) out[i] = values[i] * column_factors_[i];
    }
  }

 private:
  struct Block {
    uint64_t matrix = 0;  // its id
    Range rows;
    Rows values;
    Buffer memory;  // the kernel's scratch, then the values
  };

  static uint64_t new_id() {
    static std::atomic<uint64_t> last = 0;
    return ++last;
  }

  void merge(size_t first, Block& block) const {
    constexpr size_t scratch_bytes = multiply_scratch(block_rows);
    const size_t width = padded(columns_);
    const size_t bytes = scratch_bytes + block_rows * width * sizeof(float);
    if (block.memory.as().size() < bytes) block.memory = Buffer(bytes);
    block.rows = {first, std::min(first + block_rows, rows_)};
    const size_t count = block.rows.size();
    block.values = {&block.memory.as<float>()[scratch_bytes / sizeof(float)], count, width};
    for (size_t i = 0; i < count; ++i) read_row(base_, first + i, block.values[i].first(columns_));

    const Linear right{PanelFormat::f32, rank_, width, right_.as().data(),
                       &right_.as<float>()[rank_ * width]};
    const Product product{&right, {&left_[first * rank_], count, rank_}, block.values, {.add = true}};
    for (size_t panel = 0; panel < width / panel_width; ++panel)
      kernels_.multiply(product, panel, {0, count}, right.panel(panel), block.memory.as().data());
  }

  float length_of(const float* row, float* scratch) const {
#pragma omp simd
    for (size_t i = 0; i < columns_; ++i) scratch[i] = row[i] * row[i];
    return std::sqrt(kernels_.sum({scratch, columns_}));
  }

  // What gives the columns these lengths. It takes a pass over the whole matrix.
  std::vector<float> factors_for(std::vector<float> lengths) const {
    std::vector<double> squares(columns_);
    Block block;
    for (size_t first = 0; first < rows_; first += block_rows) {
      merge(first, block);
      for (size_t row = 0; row < block.rows.size(); ++row) {
        const float* values = block.values[row].data();
#pragma omp simd
        for (size_t i = 0; i < columns_; ++i) squares[i] += static_cast<double>(values[i]) * values[i];
      }
    }
    base_.release({0, rows_});
    for (size_t i = 0; i < columns_; ++i) lengths[i] /= static_cast<float>(std::sqrt(squares[i]));
    return lengths;
  }

  Source base_;
  const Kernels& kernels_;
  uint64_t id_ = new_id();  // an address could be that of an earlier matrix
  size_t rows_, columns_, rank_;
  std::vector<float> left_;
  Buffer right_;                                     // as panels, and then a bias of zeros
  std::vector<float> row_lengths_, column_factors_;  // DoRA has one of them
};

}  // namespace

Source merged_source(const Source& base, const LowRankUpdate& update, const Kernels& kernels) {
  const auto matrix = std::make_shared<const MergedMatrix>(base, update, kernels);
  return {DType::f32, base.shape,
          [matrix](size_t row, float* scratch) {
            matrix->read(row, scratch);
            return reinterpret_cast<const std::byte*>(scratch);
          },
          base.release};
}

Source with_rows_replaced(const Source& base, size_t rows, const std::vector<size_t>& indices,
                          const Source& others) {
  std::map<size_t, size_t> places;
  for (size_t i = 0; i < indices.size(); ++i) places[indices[i]] = i;
  return {DType::f32,
          {rows, base.shape[1]},
          [=](size_t row, float* scratch) {
            const auto place = places.find(row);
            const bool replaced = place != places.end();
            read_row(replaced ? others : base, replaced ? place->second : row, {scratch, base.shape[1]});
            return reinterpret_cast<const std::byte*>(scratch);
          },
          [=](Range part) {
            base.release({std::min(part.begin, base.shape[0]), std::min(part.end, base.shape[0])});
          }};
}

Source floats_source(std::vector<float> values) {
  const auto kept = std::make_shared<const std::vector<float>>(std::move(values));
  return {DType::f32, {kept->size()}, [kept](size_t /*row*/, float* /*scratch*/) {
            return reinterpret_cast<const std::byte*>(kept->data());
          }};
}

}  // namespace attn_run
