#include "attn_run/kernels/matmul.h"

#include <algorithm>

namespace attn_run {
namespace {

// That are worth a pass over the weights of their own.
constexpr size_t fewest_tiles = 8;

// With enough rows, workers keep to their own, which are already in their cache, and each reads all the
// weights. With few, the weights are the cost, and workers split those.
size_t row_blocks(size_t rows, size_t workers) {
  size_t blocks = std::clamp<size_t>(rows / (fewest_tiles * tile_rows), 1, workers);
  while (workers % blocks != 0) --blocks;
  return blocks;
}

// In rows times bytes of weights. A claim waits for the memory that is on its way, so a task is at least a
// few microseconds of work.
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
    panels_ = panels_of(tiles_);
    together_ = divide_up(least_task, rows * panel_bytes(linear.format, linear.inputs));
    const bool has_pieces = workers > 1 && panel_tiles_ >= 2 * fewest_tiles;
    whole_panels_ = panels_.size() - (has_pieces ? divide_up(panels_.size(), 8) : 0);
  }

  Range panels() const { return panels_; }

  // The tiles of a task, and none past the last. Tasks are whole panels, but the last panels go in pieces:
  // cores differ in speed, and with those a neighbour can even that out.
  Range task(size_t index) const {
    const size_t whole_tasks = divide_up(whole_panels_, together_);
    const auto start = [&](size_t task) {
      const size_t panel = panels_.begin + std::min(task * together_, whole_panels_);
      const size_t pieces = task - std::min(task, whole_tasks);
      const size_t tile = std::max(panel * panel_tiles_, tiles_.begin) + pieces * fewest_tiles;
      return std::min(tile, tiles_.end);
    };
    return {start(index), start(index + 1)};
  }

  Range panels_of(Range tiles) const {
    return tiles.size() == 0 ? Range()
                             : Range{tiles.begin / panel_tiles_, divide_up(tiles.end, panel_tiles_)};
  }

  Range rows_of(Range tiles, size_t panel) const {
    const size_t first = panel * panel_tiles_;
    return {rows_.begin + (std::max(tiles.begin, first) - first) * tile_rows,
            std::min(rows_.end, rows_.begin + (tiles.end - first) * tile_rows)};
  }

 private:
  Range rows_;
  size_t panel_tiles_;
  Range tiles_;
  Range panels_;
  size_t together_;  // panels in a task
  size_t whole_panels_;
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

// Rounds the worker's own rows if the product needs that, and returns its scratch.
std::byte* Matmul::prepare(Worker& worker, const Product& product) {
  std::byte* scratch = &scratch_.as()[worker.index() * scratch_bytes_];
  if (!is_quantized(product.linear->format)) return scratch;
  for (const size_t row : worker.share(product.input.rows).indices()) kernels_.prepare(product, row, scratch);
  return scratch;
}

void Matmul::run_panels(Worker& worker, const Linear& linear, ConstRows input, Rows output,
                        std::span<const size_t> panels) {
  const Product product{&linear, input, output, {}, prepared_.as().data()};
  std::byte* scratch = prepare(worker, product);
  worker.sync();
  for (const size_t i : worker.share(panels.size()).indices()) {
    kernels_.multiply(product, panels[i], {0, input.rows},
                      linear.panel(panels[std::min(i + 1, panels.size() - 1)]), scratch);
  }
  worker.sync();
}

void Matmul::run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue,
                 const Linear* following) {
  const Product product{
      &linear, input, output, epilogue, prepared_.as().data(), bounds_for(worker, linear, input.rows)};
  std::byte* scratch = prepare(worker, product);
  worker.share_out([&](size_t owner, auto claim) {
    const Share share(linear, input.rows, owner, worker.count());
    for (Range tiles; (tiles = share.task(claim())).size() > 0;) {
      for (const size_t panel : share.panels_of(tiles).indices()) {
        kernels_.multiply(product, panel, share.rows_of(tiles, panel),
                          linear.panel(std::min(panel + 1, share.panels().end - 1)), scratch);
      }
    }
    if (following == nullptr || owner != worker.index()) return;
    worker.expect(first_weights(*following, Share(*following, input.rows, owner, worker.count()).panels()));
  });
}

}  // namespace attn_run
