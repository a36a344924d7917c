#include "attn_run/base/team.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>

namespace attn_run {

struct Worker::Shared {
  alignas(64) std::atomic<unsigned> arrivals{0};
  alignas(64) std::exception_ptr error;
};

// A step syncs hundreds of times, and OpenMP's barrier makes a system call in each. This one only spins,
// and soon offers its core to others, in case the thread that it waits for has none.
void Worker::sync() {
  if (count_ == 1) return;
  const auto everyone = static_cast<unsigned>(++syncs_ * count_);
  unsigned arrived = shared_.arrivals.fetch_add(1, std::memory_order_acq_rel) + 1;
  for (unsigned spins = 0; static_cast<int>(everyone - arrived) > 0; ++spins) {
    if (spins > 20000) std::this_thread::yield();
    arrived = shared_.arrivals.load(std::memory_order_acquire);
  }
}

void Worker::alone(const std::function<void()>& work) {
  sync();
  if (index_ == 0 && !shared_.error) {
    try {
      work();
    } catch (...) {
      shared_.error = std::current_exception();
    }
  }
  sync();
}

void run_team(size_t threads, const std::function<void(Worker&)>& work) {
  Worker::Shared shared;
#pragma omp parallel num_threads(threads)
  {
    Worker worker(shared, static_cast<size_t>(omp_get_thread_num()),
                  static_cast<size_t>(omp_get_num_threads()));
    work(worker);
  }
  if (shared.error) std::rethrow_exception(shared.error);
}

void parallel_for(size_t threads, size_t count, const std::function<void(size_t)>& work) {
  if (threads == 1 || count == 1) {
    for (size_t i = 0; i < count; ++i) work(i);
    return;
  }
  std::exception_ptr error;
  size_t failed_at = count;
  std::mutex mutex;
  // Always the whole team: OpenMP ends the threads that a smaller team leaves out.
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (size_t i = 0; i < count; ++i) {
    try {
      work(i);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (i < failed_at) error = std::current_exception();
      failed_at = std::min(failed_at, i);
    }
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace attn_run
