#include "feedback.h"

#include <algorithm>

#include "rounding.h"

namespace attn_run {
namespace {

// A q8 matrix whose weights are `samples`, followed by zeros.
Linear as_weights(ConstRows samples, TensorStore& store, const Compute& compute) {
  const size_t inputs = padded(samples.rows);
  const NewMatrix matrix(store, "samples", PanelFormat::q8, inputs, samples.columns);
  std::ranges::fill(matrix.gains, 1);
  for_each_with_scratch(compute, matrix.panels.rows, inputs, [&](size_t panel, Rows weights) {
    copy_rows(samples.columns_from(block(panel).begin, panel_width), weights);
    for (size_t row = samples.rows; row < inputs; ++row) std::ranges::fill(weights[row], 0);
    for (size_t index = 0; index < inputs / panel_width; ++index) rotate_columns(weights.slice(block(index)));
    ColumnTotals totals = round_to_nearest(weights, matrix.panels[panel]);
    for (float& scale : totals.scales) scale /= panel_width;  // two rotations multiply by 64
    matrix.record(panel, totals);
  });
  return store.linear("samples", inputs, samples.columns);
}

// Counts each channel's variance `extra` times more. After a Hadamard rotation, the variances' share of entry
// (i, j) of a block on the diagonal is the mean of all the block's entries with the same i xor j.
void add_variances(Rows corner, float extra) {
  PanelRow shares{};
  for (size_t i = 0; i < panel_width; ++i) {
    for (size_t j = 0; j < panel_width; ++j) shares[i ^ j] += corner[i][j] / panel_width;
  }
  for (size_t i = 0; i < panel_width; ++i) {
    for (size_t j = 0; j < panel_width; ++j) corner[i][j] += extra * shares[i ^ j];
  }
}

// Few samples give each channel's variance well, but show correlations that are not there, the more so the
// fewer they are. So the matrix is shrunk towards the variances alone, and damped for channels that were
// silent.
void regularize(Rows gram, size_t samples) {
  double trace = 0;
  for (size_t i = 0; i < gram.rows; ++i) trace += gram[i][i];
  const float extra = 3 * static_cast<float>(gram.rows) / static_cast<float>(samples);
  for (size_t index = 0; index < gram.rows / panel_width; ++index)
    add_variances(gram.slice(block(index)).columns_from(block(index).begin, panel_width), extra);
  const auto damping = static_cast<float>(0.01 * trace / static_cast<double>(gram.rows) + 1e-20);
  for (size_t i = 0; i < gram.rows; ++i) gram[i][i] += damping;
}

}  // namespace

std::vector<Range> segments_of(ConstRows squares) {
  std::vector<Range> segments;
  for (size_t first = 0; first < squares.rows; first += squares.columns)
    segments.push_back({first, std::min(first + squares.columns, squares.rows)});
  return segments;
}

// The samples are both a product's weights and, transposed, its input. Both sides round alike, so the result
// is the Gram matrix of slightly noisy samples, and has no negative eigenvalue to speak of.
Dense gram_matrices(ConstRows x, size_t longest, const Compute& compute) {
  constexpr size_t band = 3 * panel_width;  // rows of the result in one product
  TensorStore store;
  const Linear weights = as_weights(x, store, compute);
  Matmul matmul(*compute.kernels, compute.threads, band, weights.inputs);
  const Dense channels(band, weights.inputs);
  Dense squares(x.columns, padded(divide_up(x.columns, divide_up(x.columns, longest))));
  const std::vector<Range> segments = segments_of(squares);
  run_team(compute.threads, [&](Worker& worker) {
    for (const Range segment : segments) {
      for (size_t top = segment.begin; top < segment.end; top += band) {
        const size_t rows = std::min(band, segment.end - top);
        const Range mine = worker.share(rows);
        transpose(x.columns_from(top + mine.begin, mine.size()), channels.slice(mine));
        const Rows out =
            squares.slice({top, top + rows}).columns_from(top - segment.begin, segment.end - top);
        matmul.run(worker, columns_of(weights, top, out.columns), channels.slice({0, rows}), out);
      }
    }
  });
  return squares;
}

// For inputs x and errors e, the cost |x e|^2 is |U e|^2, where U^T U = x^T x. Row i of U holds only errors
// from i on, so when weights are rounded from the last to the first, weight i can cancel that row.
Dense error_feedback(ConstRows inputs, size_t longest, const Compute& compute) {
  Dense squares = gram_matrices(inputs, longest, compute);
  for (const Range segment : segments_of(squares)) {
    const Rows square = squares.slice(segment).columns_from(0, segment.size());
    regularize(square, inputs.rows);
    cholesky(square, compute);
    for (size_t i = 0; i < square.rows; ++i) {
      float* row = square[i].data();
      const float pivot = row[i];
#pragma omp simd
      for (size_t j = i + 1; j < square.columns; ++j) row[j] /= pivot;
    }
  }
  return squares;
}

}  // namespace attn_run
