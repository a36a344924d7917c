#pragma once

#include <cstddef>
#include <functional>

#include "attn_run/base/matrix.h"

namespace attn_run {

// One thread of a team in which all run the same code.
class Worker {
 public:
  struct Shared;
  Worker(Shared& shared, size_t index, size_t count) : shared_(shared), index_(index), count_(count) {}

  size_t index() const { return index_; }
  size_t count() const { return count_; }

  // This worker's part of `items` things, split evenly and in order.
  Range share(size_t items) const { return even_part(items, index_, count_); }

  // Waits for the whole team.
  void sync();

  // Runs `work` on one worker while the others wait. What it throws, run_team throws at its end.
  void alone(const std::function<void()>& work);

 private:
  Shared& shared_;
  size_t index_;
  size_t count_;
  unsigned syncs_ = 0;
};

// Runs `work` on up to `threads` workers at once. It may throw only inside Worker::alone.
void run_team(size_t threads, const std::function<void(Worker&)>& work);

// Calls work(i) for each i below `count`, in any order. If some throw, the lowest i's exception is thrown.
void parallel_for(size_t threads, size_t count, const std::function<void(size_t)>& work);

}  // namespace attn_run
