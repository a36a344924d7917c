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

// In rows times bytes of weights.
constexpr size_t least_task = 128 << 10;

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

Linear columns_of(Linear linear, size_t first, size_t count) {
  linear.outputs = count;
  linear.panels = linear.panel(first / panel_width);
  linear.bias += first;
  if (is_rotated(linear.format)) {
    linear.scales += first;
    linear.sums += first;
  }
  return linear;
}

Matmul::Matmul(const Kernels& kernels, size_t threads, size_t max_rows, size_t max_inputs)
    : kernels_(kernels),
      scratch_bytes_(std::max(multiply_scratch(max_rows), prepare_scratch(max_inputs))),
      scratch_(threads * scratch_bytes_),
      prepared_(prepared_bytes(max_rows, max_inputs)) {}

// They cost about as much as one row, and are found when a matrix first meets several.
const uint16_t* Matmul::bounds_for(Worker& worker, const Linear& linear, size_t rows) {
  if (kernels_.bound_inputs == nullptr || linear.format != PanelFormat::q8 || rows < 2) return nullptr;
  const std::pair key{linear.panels, linear.outputs};
  if (const auto found = bounds_.find(key); found != bounds_.end()) return found->second.data();
  // Not by `alone`, which does nothing once a hook has failed.
  worker.sync();
  if (worker.index() == 0) bounds_[key].resize(linear.inputs / 2);
  worker.sync();
  uint16_t* bounds = bounds_.at(key).data();
  kernels_.bound_inputs(linear, worker.share(linear.inputs / group_inputs), bounds);
  worker.sync();
  return bounds;
}

void Matmul::run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue,
                 const Linear* following) {
  std::byte* scratch = &scratch_.as()[worker.index() * scratch_bytes_];
  const Product product{
      &linear, input, output, epilogue, prepared_.as().data(), bounds_for(worker, linear, input.rows)};
  if (is_quantized(linear.format)) {
    for (const size_t row : worker.share(input.rows).indices()) kernels_.prepare(product, row, scratch);
  }
  worker.share_out([&](size_t owner, auto claim) {
    const Share share(linear, input.rows, owner, worker.count());
    const Range panels = share.panels();
    // A claim waits for the memory that is on its way, so a task is at least a few microseconds of work.
    const size_t together = divide_up(least_task, input.rows * panel_bytes(linear.format, linear.inputs));
    for (size_t first = 0; (first = panels.begin + claim() * together) < panels.end;) {
      for (size_t panel = first; panel < std::min(first + together, panels.end); ++panel) {
        kernels_.multiply(product, panel, share.rows(panel),
                          linear.panel(std::min(panel + 1, panels.end - 1)), scratch);
      }
    }
    if (following == nullptr || owner != worker.index()) return;
    worker.expect(first_weights(*following, Share(*following, input.rows, owner, worker.count()).panels()));
  });
}

}  // namespace attn_run
