// Threads are fibers. This file is built without sanitizers, which would take a switch for a stack unwinding.
#include "block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "attention/cuda/arguments.h"

namespace attn_run::emulation {
namespace {

using cuda::block_threads;
using cuda::warp_threads;

enum class Stop { for_warp, for_block, finished };

// Unlike swapcontext and longjmp, these built-ins make no system call and no sanitizer intercepts them.
// `noipa` keeps the compiler from assuming that a call which switches threads touches no other memory.
using Place = std::array<void*, 5>;

[[gnu::noipa]] void jump(Place& to) { __builtin_longjmp(to.data(), 1); }

[[gnu::noipa]] void leave(Place& from, Place& to) {
  if (__builtin_setjmp(from.data()) == 0) jump(to);
}

struct Thread {
  std::vector<char> stack = std::vector<char>(size_t{128} << 10);
  Place place{};
  Stop stop = Stop::finished;
  WarpWork work = nullptr;
  void* operands = nullptr;
};

class Block {
 public:
  static Block& instance() {
    static Block block;
    return block;
  }

  void run(const std::function<void()>& kernel) {
    if (kernel_ == nullptr) make_threads();
    kernel_ = &kernel;
    const bool backwards = runs_++ % 2 == 1;
    constexpr int warps = block_threads / warp_threads;
    do {
      for (int warp = 0; warp < warps; ++warp) run_warp(backwards ? warps - 1 - warp : warp);
      if (!all_alike(threads_)) fault("some threads ended while others waited in __syncthreads");
    } while (threads_[0].stop == Stop::for_block);
  }

  void pause(Stop stop, WarpWork work = nullptr, void* operands = nullptr) {
    Thread& thread = threads_[threadIdx.x];
    thread.stop = stop;
    thread.work = work;
    thread.operands = operands;
    leave(thread.place, scheduler_);
  }

 private:
  void make_threads() {
    for (threadIdx.x = 0; threadIdx.x < block_threads; ++threadIdx.x)
      make_thread(threads_[threadIdx.x].stack);
  }

  [[gnu::noipa]] void make_thread(std::span<char> stack) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
    makecontext(&context, serve, 0);
    if (__builtin_setjmp(scheduler_.data()) == 0) setcontext(&context);
  }

  static void serve() {
    for (Block& block = instance();; (*block.kernel_)()) block.pause(Stop::finished);
  }

  // Until the warp reaches a barrier of the block, or its end.
  void run_warp(int warp) {
    const std::span lanes = std::span(threads_).subspan(warp * warp_threads, warp_threads);
    for (std::array<void*, warp_threads> operands{};; lanes[0].work(operands.data())) {
      for (int lane = 0; lane < warp_threads; ++lane) {
        threadIdx.x = warp * warp_threads + lane;
        leave(scheduler_, lanes[lane].place);
        operands[lane] = lanes[lane].operands;
      }
      if (!all_alike(lanes)) fault("the lanes of a warp wait at different instructions");
      if (lanes[0].stop != Stop::for_warp) return;
    }
  }

  static bool all_alike(std::span<const Thread> threads) {
    return std::ranges::all_of(threads, [&](const Thread& thread) {
      return thread.stop == threads[0].stop && thread.work == threads[0].work;
    });
  }

  std::array<Thread, block_threads> threads_;
  Place scheduler_{};
  const std::function<void()>* kernel_ = nullptr;
  size_t runs_ = 0;
};

}  // namespace

void run_grid(Index grid, const std::function<void()>& kernel) {
  static bool backwards = false;
  backwards = !backwards;
  gridDim = grid;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (unsigned x = 0; x < grid.x; ++x) {
      blockIdx.x = backwards ? grid.x - 1 - x : x;
      Block::instance().run(kernel);
    }
  }
}

void sync_block() { Block::instance().pause(Stop::for_block); }

void with_warp(WarpWork work, void* operands) { Block::instance().pause(Stop::for_warp, work, operands); }

void fault(const char* what) {
  std::fprintf(stderr, "emulated GPU: %s\n", what);
  std::abort();
}

}  // namespace attn_run::emulation
