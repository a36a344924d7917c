#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>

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

  // Names memory that this worker will soon read, and may as well fetch whenever it has to wait.
  void expect(std::span<const std::byte> memory) { expected_ = memory; }

  // Each worker owns a list of tasks, and when it has run out it helps its neighbours with theirs.
  // work(owner, claim) runs one list: each claim() gives the next task that no one else has taken, or an
  // index past the list's end. The whole team calls this, and it returns when all the tasks are done.
  template <class Work>
  void share_out(Work work) {
    constexpr size_t most_lists = 4;
    sync();
    for (size_t i = 0; i < std::min(count_, most_lists); ++i) {
      const size_t owner = (index_ + i) % count_;
      work(owner, [&] { return claim(owner); });
    }
    sync();
  }

  // Runs `work` on one worker while the others wait. What it throws, run_team throws at its end.
  void alone(const std::function<void()>& work);

 private:
  size_t claim(size_t owner);

  Shared& shared_;
  size_t index_;
  size_t count_;
  unsigned syncs_ = 0;
  std::span<const std::byte> expected_;
};

// Runs `work` on up to `threads` workers at once. It may throw only inside Worker::alone.
void run_team(size_t threads, const std::function<void(Worker&)>& work);

// Calls work(i) for each i below `count`, in any order. If some throw, the lowest i's exception is thrown.
void parallel_for(size_t threads, size_t count, const std::function<void(size_t)>& work);

}  // namespace attn_run
