#include "attn_run/inspect/attention_blocks.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "attn_run/base/team.h"

namespace attn_run {
namespace {

// A block and its text stay in the L2 cache.
constexpr size_t block_cells = 32768;

class BlockPlan {
 public:
  explicit BlockPlan(const AttentionMap& map)
      : queries_(map.queries),
        rows_(std::max<size_t>(12, block_cells / std::max<size_t>(1, map.keys()) / 6 * 6)),
        per_matrix_(divide_up(queries_.size(), rows_)) {
    for (size_t layer = 0; layer < map.layers.size(); ++layer) {
      for (size_t matrix = 0; matrix < map.matrices(layer); ++matrix) {
        matrices_.push_back({layer, matrix, matrices_.size()});
      }
    }
  }

  size_t size() const { return matrices_.size() * per_matrix_; }
  size_t most_rows() const { return std::min(rows_, queries_.size()); }

  AttentionBlock operator[](size_t number) const {
    AttentionBlock block = matrices_[number / per_matrix_];
    const size_t begin = queries_.begin + number % per_matrix_ * rows_;
    block.positions = {begin, std::min(begin + rows_, queries_.end)};
    return block;
  }

 private:
  Range queries_;
  size_t rows_;
  size_t per_matrix_;
  std::vector<AttentionBlock> matrices_;
};

// Hands out numbers, at most `slots` ahead of the oldest that has not been taken, and puts them back in
// order.
class Turns {
 public:
  Turns(size_t count, size_t slots) : count_(count), ready_(slots) {}

  std::optional<size_t> start() {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [&] { return started_ >= count_ || started_ < taken_ + ready_.size(); });
    return started_ < count_ ? std::optional(started_++) : std::nullopt;
  }

  // The thread that finishes the oldest number takes it, and all that are ready after it. Others work on.
  void finish(size_t number, const std::function<void(size_t)>& take) {
    std::unique_lock lock(mutex_);
    ready_[number % ready_.size()] = true;
    if (number != taken_) return;
    for (; ready_[number % ready_.size()]; taken_ = ++number) {
      lock.unlock();
      take(number);
      lock.lock();
      ready_[number % ready_.size()] = false;
      freed_.notify_all();
    }
  }

  void cancel() {
    const std::lock_guard lock(mutex_);
    count_ = 0;
    freed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  size_t count_;
  size_t started_ = 0;
  size_t taken_ = 0;
  std::vector<bool> ready_;
};

}  // namespace

size_t count_matrices(const AttentionMap& map) {
  size_t count = 0;
  for (size_t layer = 0; layer < map.layers.size(); ++layer) count += map.matrices(layer);
  return count;
}

void detail::stream_blocks(const AttentionMap& map, size_t threads,
                           const std::function<void(const AttentionBlock&, ConstRows, size_t)>& make,
                           const std::function<void(const AttentionBlock&, size_t)>& take) {
  const BlockPlan plan(map);
  const size_t slots = slots_for(threads);
  Turns turns(plan.size(), slots);
  parallel_for(threads, std::min(threads, plan.size()), [&](size_t) {
    try {
      std::vector<float> scratch(plan.most_rows() * map.keys());
      while (const auto number = turns.start()) {
        const AttentionBlock block = plan[*number];
        const Rows weights{scratch.data(), block.positions.size(), map.keys()};
        map.compute(block.layer, block.matrix, block.positions, weights);
        make(block, weights, *number % slots);
        turns.finish(*number, [&](size_t oldest) { take(plan[oldest], oldest % slots); });
      }
    } catch (...) {
      turns.cancel();
      throw;
    }
  });
}

}  // namespace attn_run
