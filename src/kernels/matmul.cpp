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

// One worker's tasks. A block's tiles are numbered panel by panel, and its workers take equal runs of them.
class Share {
 public:
  Share(const Linear& linear, size_t rows, size_t worker, size_t workers) {
    const size_t blocks = row_blocks(rows, workers);
    const size_t per_block = workers / blocks;
    rows_ = even_part(rows, worker / per_block, blocks);
    panel_tiles_ = divide_up(rows_.size(), tile_rows);
    tiles_ = even_part(linear.outputs / panel_width * panel_tiles_, worker % per_block, per_block);
  }

  Range panels() const {
    return tiles_.size() == 0 ? Range()
                              : Range{tiles_.begin / panel_tiles_, divide_up(tiles_.end, panel_tiles_)};
  }

  Range rows(size_t panel) const {
    const size_t first = panel * panel_tiles_;
    return {rows_.begin + (std::max(tiles_.begin, first) - first) * tile_rows,
            std::min(rows_.end, rows_.begin + (tiles_.end - first) * tile_rows)};
  }

 private:
  Range rows_;
  size_t panel_tiles_;
  Range tiles_;
};

// As much of the start of a share as a core's own cache can keep.
Bytes first_weights(const Linear& linear, Range panels) {
  constexpr size_t most = 256 << 10;
  return {linear.panel(panels.begin),
          std::min(most, panels.size() * panel_bytes(linear.format, linear.inputs))};
}

}  // namespace

Matmul::Matmul(const Kernels& kernels, size_t threads, size_t max_rows, size_t max_inputs)
    : kernels_(kernels),
      scratch_bytes_(std::max(multiply_scratch(max_rows), max_inputs * sizeof(float))),
      scratch_(threads * scratch_bytes_),
      codes_(max_rows * max_inputs),
      scales_(max_rows * sizeof(float)) {}

void Matmul::run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue,
                 const Linear* following) {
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

  worker.share_out([&](size_t owner, auto claim) {
    const Share share(linear, input.rows, owner, worker.count());
    const Range panels = share.panels();
    for (size_t panel = panels.begin + claim(); panel < panels.end; panel = panels.begin + claim()) {
      kernels_.multiply(product, panel, share.rows(panel), linear.panel(std::min(panel + 1, panels.end - 1)),
                        scratch);
    }
    if (following == nullptr || owner != worker.index()) return;
    worker.expect(first_weights(*following, Share(*following, input.rows, owner, worker.count()).panels()));
  });
}

}  // namespace attn_run
