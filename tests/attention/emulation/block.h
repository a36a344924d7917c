// Plays a GPU's thread blocks on one CPU thread.
#pragma once

#include <functional>

namespace attn_run::emulation {

struct Index {
  unsigned x = 0;
  unsigned y = 0;
};

// CUDA's built-in variables, for the thread that is running.
inline Index threadIdx;
inline Index blockIdx;
inline Index gridDim;

// Runs one block after another. A warp runs as far as it can before the next one starts, and the order of
// both keeps changing, so that a missing barrier, or two blocks writing one place, gives a wrong result.
void run_grid(Index grid, const std::function<void()>& kernel);

void sync_block();

// Waits for the thread's whole warp. Then `work` runs once, and may use each lane's `operands`.
// Lanes that come with different work have diverged, and that ends the program.
using WarpWork = void (*)(void* const* operands);
void with_warp(WarpWork work, void* operands);

// Ends the program.
[[noreturn]] void fault(const char* what);

}  // namespace attn_run::emulation
