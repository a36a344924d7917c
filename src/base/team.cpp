#include "attn_run/base/team.h"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace attn_run {

struct Worker::Shared {
  struct alignas(64) Member {
    // How many of its tasks are taken. The two counts take turns, so one is reset while the other is in use.
    std::array<std::atomic<size_t>, 2> claims{};
    std::atomic<int> core{-1};
  };

  explicit Shared(size_t threads) : members(threads) {}

  // Whether some worker may be waiting for the core that this one is on.
  bool is_crowded(size_t index) const {
    const auto core_of = [](const Member& member) { return member.core.load(std::memory_order_relaxed); };
    return std::ranges::any_of(members, [&](const Member& other) {
      return &other != &members[index] && (core_of(other) < 0 || core_of(other) == core_of(members[index]));
    });
  }

  alignas(64) std::atomic<unsigned> arrivals{0};
  alignas(64) std::vector<Member> members;
  std::exception_ptr error;
};

// A step syncs hundreds of times, and OpenMP's barrier makes a system call in each. This one spins. It soon
// gives up a core that a teammate needs, but is slow to otherwise: another program would keep it for long.
void Worker::sync() {
  using Clock = std::chrono::steady_clock;
  constexpr size_t line = 64;
  Shared::Member& self = shared_.members[index_];
  self.claims[++syncs_ % 2].store(0, std::memory_order_relaxed);
  if (count_ == 1) return;
  self.core.store(sched_getcpu(), std::memory_order_relaxed);

  const auto everyone = static_cast<unsigned>(syncs_ * count_);
  const auto is_waiting = [&] {
    return static_cast<int>(everyone - shared_.arrivals.load(std::memory_order_acquire)) > 0;
  };
  shared_.arrivals.fetch_add(1, std::memory_order_acq_rel);
  const auto fetch_expected = [&] {
    if (expected_.size() < line) return;
    __builtin_prefetch(expected_.data(), 0, 2);
    expected_ = expected_.subspan(line);
  };
  for (unsigned spins = 0; spins < 1024; ++spins) {
    if (!is_waiting()) return;
    fetch_expected();
  }
  const auto patience = Clock::now() + std::chrono::microseconds(shared_.is_crowded(index_) ? 0 : 200);
  for (unsigned spins = 0; is_waiting(); ++spins) {
    if (spins % 64 == 0 && Clock::now() >= patience) std::this_thread::yield();
    fetch_expected();
  }
}

size_t Worker::claim(size_t owner) {
  return shared_.members[owner].claims[syncs_ % 2].fetch_add(1, std::memory_order_relaxed);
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
  Worker::Shared shared(threads);
#pragma omp parallel num_threads(threads)
  {
    Worker worker(shared, static_cast<size_t>(omp_get_thread_num()),
                  static_cast<size_t>(omp_get_num_threads()));
    work(worker);
  }
  if (shared.error) std::rethrow_exception(shared.error);
}

void parallel_for(size_t threads, size_t count, const std::function<void(size_t)>& work) {
  if (threads == 1 || count <= 1) {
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
