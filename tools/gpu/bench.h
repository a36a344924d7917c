#pragma once

#include <cstddef>
#include <span>

namespace attn_run {

// Times one layer's prefill of each length, and decoding at that depth. Prints CSV.
void print_gpu_benchmark(std::span<const size_t> lengths);

}  // namespace attn_run
