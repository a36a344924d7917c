// CUDA's built-ins and src/attention/cuda/instructions.cuh, on the CPU. The layouts of the matrices in
// registers are those of the PTX manual, for ldmatrix and mma.m16n8k16.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "attention/cuda/arguments.h"
#include "block.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's.
#define __device__
#define __global__
#define __shared__ static

namespace attn_run::cuda {

using emulation::blockIdx;
using emulation::gridDim;
using emulation::threadIdx;

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

// Meets the warp's other lanes, and runs Instruction::run once, on all of their operands.
template <class Instruction>
Instruction issue(Instruction own) {
  emulation::with_warp(
      [](void* const* lanes) { Instruction::run(reinterpret_cast<Instruction* const*>(lanes)); }, &own);
  return own;
}

struct Shuffle {
  float value;
  unsigned source;
  float result = 0;

  static void run(Shuffle* const* lanes) {
    for (int lane = 0; lane < warp_threads; ++lane)
      lanes[lane]->result = lanes[lanes[lane]->source % warp_threads]->value;
  }
};

inline void __syncthreads() { emulation::sync_block(); }
inline float __shfl_sync(unsigned /*lanes*/, float value, unsigned source) {
  return issue(Shuffle{value, source}).result;
}
inline float __shfl_xor_sync(unsigned lanes, float value, unsigned mask) {
  return __shfl_sync(lanes, value, threadIdx.x ^ mask);
}
// NOLINTEND(bugprone-reserved-identifier)

inline float power_of_two(float x) { return x < -126 ? 0 : std::exp2(x); }

// Scaling by 2^-112 lines an f32's exponent up with an f16's, subnormals included.
inline uint32_t to_half(float x) {
  const uint32_t sign = std::signbit(x) ? 0x8000 : 0;
  if (!(std::fabs(x) < 65520)) return sign | (std::isnan(x) ? 0x7e00 : 0x7c00);
  const uint32_t bits = std::bit_cast<uint32_t>(std::fabs(x) * 0x1p-112F);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

inline float from_half(uint32_t half) {
  const uint32_t bits = (half & 0x8000) << 16 | (half & 0x7fff) << 13;
  return (half & 0x7c00) == 0x7c00 ? std::bit_cast<float>(bits | 0x7f800000)
                                   : std::bit_cast<float>(bits) * 0x1p112F;
}

inline uint32_t pack_halves(float low, float high) { return to_half(low) | to_half(high) << 16; }

inline void require_alignment(const void* address) {
  if (std::bit_cast<uintptr_t>(address) % 16 != 0) emulation::fault("an address is not a multiple of 16");
}

// A copy may land at any time until it is waited for. So its target turns to NaN at once, and is filled late.
inline std::array<std::vector<std::pair<void*, const void*>>, block_threads> copies_under_way;

inline void start_copy(void* to, const void* from) {
  require_alignment(to);
  require_alignment(from);
  std::memset(to, 0xff, 16);
  copies_under_way[threadIdx.x].emplace_back(to, from);
}

inline void finish_copies() {
  for (const auto& [to, from] : copies_under_way[threadIdx.x]) std::memcpy(to, from, 16);
  copies_under_way[threadIdx.x].clear();
}

// Of each matrix, lane l gets row l / 4, columns 2 (l % 4) and the next.
template <bool transposed>
struct LoadMatrices {
  const uint16_t* row;
  uint32_t* matrices;

  static void run(LoadMatrices* const* lanes) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto at = [&](int r, int c) -> uint32_t {
        return transposed ? lanes[8 * matrix + c]->row[r] : lanes[8 * matrix + r]->row[c];
      };
      for (int lane = 0; lane < warp_threads; ++lane) {
        lanes[lane]->matrices[matrix] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
      }
    }
  }
};

template <bool transposed>
void load_matrices(uint32_t (&m)[4], const void* row) {
  require_alignment(row);
  issue(LoadMatrices<transposed>{static_cast<const uint16_t*>(row), m});
}

struct MultiplyMatrices {
  float* c;
  const uint32_t* a;
  uint32_t b[2];

  static void run(MultiplyMatrices* const* lanes) {
    float rows[16][16];    // of a
    float columns[8][16];  // of b
    for (int lane = 0; lane < warp_threads; ++lane) {
      for (int i = 0; i < 8; ++i) {
        const int k = i / 4 * 8 + lane % 4 * 2 + i % 2;
        rows[i / 2 % 2 * 8 + lane / 4][k] = from_half(lanes[lane]->a[i / 2] >> i % 2 * 16);
      }
      for (int i = 0; i < 4; ++i) {
        columns[lane / 4][i / 2 * 8 + lane % 4 * 2 + i % 2] = from_half(lanes[lane]->b[i / 2] >> i % 2 * 16);
      }
    }
    for (int lane = 0; lane < warp_threads; ++lane) {
      for (int i = 0; i < 4; ++i) {
        float sum = lanes[lane]->c[i];
        for (int k = 0; k < 16; ++k) sum += rows[i / 2 * 8 + lane / 4][k] * columns[lane % 4 * 2 + i % 2][k];
        lanes[lane]->c[i] = sum;
      }
    }
  }
};

inline void multiply_matrices(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  issue(MultiplyMatrices{c, a, {b0, b1}});
}

}  // namespace attn_run::cuda
