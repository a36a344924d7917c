// A warp's two products, q k^T and weights times v, for its 16 queries and one tile of keys.
#pragma once

#include "arguments.h"

namespace attn_run::cuda {

constexpr unsigned whole_warp = 0xffffffff;

using Half = uint16_t;  // the bits of an f16

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_threads); }

// A matrix [16, columns] spread over a warp, as the tensor cores want it. Lane l has rows l / 4 and
// l / 4 + 8, its sides 0 and 1, and of every 8 columns the two from own_column().
template <int columns>
struct Fragment {
  static constexpr int octets = columns / 8;
  float cells[octets][4] = {};

  __device__ float& at(int side, int octet, int i) { return cells[octet][2 * side + i]; }

  // Calls visit(cell, column) with this lane's cells of one row.
  template <class Visit>
  __device__ void each(int side, Visit visit) {
#pragma unroll
    for (int octet = 0; octet < octets; ++octet) {
      visit(at(side, octet, 0), 8 * octet + own_column());
      visit(at(side, octet, 1), 8 * octet + own_column() + 1);
    }
  }

  static __device__ int own_column() { return 2 * (lane() % 4); }
};

// The keys, or the values, of a few positions in shared memory. Two tiles stay below 48 kB.
template <class Element, int width>
struct Tile {
  static constexpr int row_bytes = width * sizeof(Element);
  static constexpr int keys = row_bytes <= 256 ? 64 : row_bytes <= 512 ? 32 : 16;

  // The padding puts each of 8 neighbouring rows in other banks.
  alignas(16) Element rows[keys][width + 16 / sizeof(Element)];

  // The whole block calls it.
  __device__ void start_fetch(const char* from) {
#pragma unroll
    for (int first = 0; first < keys * row_bytes; first += 16 * block_threads) {
      const unsigned offset = first + 16 * threadIdx.x;
      start_copy(&rows[offset / row_bytes][offset % row_bytes / sizeof(Element)], from + offset);
    }
  }
};

__device__ inline float2 load2(const float* from) { return *reinterpret_cast<const float2*>(from); }
__device__ inline float4 load4(const float* from) { return *reinterpret_cast<const float4*>(from); }

template <class Element, int width>
class Products;

// In f32 throughout, which rules out the tensor cores.
template <int width>
class Products<float, width> {
 public:
  using Keys = Tile<float, width>;
  using Scores = Fragment<Keys::keys>;

  // Takes the lane's two queries.
  __device__ Products(const float* first, const float* second) : q_{first, second} {}

  __device__ void score(const Keys& keys, Scores& scores) const {
#pragma unroll 1
    for (int channel = 0; channel < width; channel += 4) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float4 q = load4(q_[side] + channel);
        scores.each(side, [&](float& score, int key) {
          const float4 k = load4(&keys.rows[key][channel]);
          score = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, score))));
        });
      }
    }
  }

  __device__ void weigh(const Keys& values, Scores& weights, Fragment<width>& sums) const {
#pragma unroll
    for (int octet = 0; octet < Scores::octets; ++octet) {
#pragma unroll 1
      for (int key = 0; key < 8; ++key) {
        const float* value = &values.rows[8 * octet + key][sums.own_column()];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
          const float own = key % 2 == 0 ? weights.at(side, octet, 0) : weights.at(side, octet, 1);
          const float weight = __shfl_sync(whole_warp, own, lane() / 4 * 4 + key / 2);
#pragma unroll
          for (int i = 0; i < width / 8; ++i) {
            const float2 v = load2(value + 8 * i);
            sums.at(side, i, 0) = fmaf(weight, v.x, sums.at(side, i, 0));
            sums.at(side, i, 1) = fmaf(weight, v.y, sums.at(side, i, 1));
          }
        }
      }
    }
  }

 private:
  const float* q_[2];
};

// f16 factors with f32 sums, on the tensor cores.
template <int width>
class Products<Half, width> {
 public:
  using Keys = Tile<Half, width>;
  using Scores = Fragment<Keys::keys>;

  __device__ Products(const float* first, const float* second) {
#pragma unroll
    for (int octet = 0; octet < width / 8; ++octet) {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float2 q = load2((side == 0 ? first : second) + 8 * octet + Scores::own_column());
        q_[octet / 2][octet % 2 * 2 + side] = pack_halves(q.x, q.y);
      }
    }
  }

  __device__ void score(const Keys& keys, Scores& scores) const {
#pragma unroll
    for (int channel = 0; channel < width; channel += 16) {
#pragma unroll
      for (int key = 0; key < Keys::keys; key += 16) {
        uint32_t k[4];
        load_matrices<false>(k, &keys.rows[key + lane() / 16 * 8 + lane() % 8][channel + lane() / 8 % 2 * 8]);
        multiply_matrices(scores.cells[key / 8], q_[channel / 16], k[0], k[1]);
        multiply_matrices(scores.cells[key / 8 + 1], q_[channel / 16], k[2], k[3]);
      }
    }
  }

  __device__ void weigh(const Keys& values, Scores& weights, Fragment<width>& sums) const {
#pragma unroll
    for (int key = 0; key < Keys::keys; key += 16) {
      const float* left = weights.cells[key / 8];
      const float* right = weights.cells[key / 8 + 1];
      const uint32_t halves[4] = {pack_halves(left[0], left[1]), pack_halves(left[2], left[3]),
                                  pack_halves(right[0], right[1]), pack_halves(right[2], right[3])};
#pragma unroll
      for (int channel = 0; channel < width; channel += 16) {
        uint32_t v[4];
        load_matrices<true>(v, &values.rows[key + lane() % 16][channel + lane() / 16 * 8]);
        multiply_matrices(sums.cells[channel / 8], halves, v[0], v[1]);
        multiply_matrices(sums.cells[channel / 8 + 1], halves, v[2], v[3]);
      }
    }
  }

 private:
  uint32_t q_[width / 16][4];
};

}  // namespace attn_run::cuda
