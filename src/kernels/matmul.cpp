#include "attn_run/kernels/matmul.h"

#include <algorithm>

namespace attn_run {
namespace {

// With enough rows, workers keep to their own, which are already in their cache, and each reads all the
// weights. With few, the weights are the cost, and workers split those.
size_t row_blocks(size_t rows, size_t workers) {
  constexpr size_t fewest_rows = 8 * tile_rows;
  size_t blocks = std::clamp<size_t>(rows / fewest_rows, 1, workers);
  while (workers % blocks != 0) --blocks;
  return blocks;
}

}  // namespace

Matmul::Matmul(const Kernels& kernels, size_t threads, size_t max_rows, size_t max_inputs)
    : kernels_(kernels),
      scratch_bytes_(std::max(multiply_scratch(max_rows), max_inputs * sizeof(float))),
      scratch_(threads * scratch_bytes_),
      codes_(max_rows * max_inputs),
      scales_(max_rows * sizeof(float)) {}

void Matmul::run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue) {
  std::byte* scratch = &scratch_.as()[worker.index() * scratch_bytes_];
  Product product{.linear = &linear, .output = output, .epilogue = epilogue};
  if (is_quantized(linear.format)) {
    const Matrix<std::byte> codes{codes_.as().data(), input.rows, linear.inputs};
    const std::span<float> scales = scales_.as<float>();
    for (const size_t row : worker.share(input.rows).indices()) {
      scales[row] =
          kernels_.quantize(linear, input[row].data(), reinterpret_cast<float*>(scratch), codes[row].data());
    }
    product.input = codes;
    product.input_scales = scales.data();
  } else {
    product.input = {reinterpret_cast<const std::byte*>(input.data), input.rows,
                     linear.inputs * sizeof(float), input.stride * sizeof(float)};
  }
  worker.sync();

  // A block's tiles are numbered panel by panel, and its workers take equal runs of them.
  const size_t blocks = row_blocks(input.rows, worker.count());
  const size_t per_block = worker.count() / blocks;
  const Range rows = even_part(input.rows, worker.index() / per_block, blocks);
  const size_t tiles = divide_up(rows.size(), tile_rows);
  const Range mine = even_part(linear.outputs / panel_width * tiles, worker.index() % per_block, per_block);
  for (size_t tile = mine.begin; tile < mine.end;) {
    const size_t panel = tile / tiles;
    const size_t end = std::min(mine.end, (panel + 1) * tiles);
    const Range part{rows.begin + tile % tiles * tile_rows,
                     std::min(rows.end, rows.begin + (end - panel * tiles) * tile_rows)};
    kernels_.multiply(product, panel, part, linear.panel(end < mine.end ? panel + 1 : panel), scratch);
    tile = end;
  }
  worker.sync();
}

}  // namespace attn_run
