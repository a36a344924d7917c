// The kernels. Include instructions.cuh, or its twin for the CPU, first.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>

#include "arguments.h"
#include "products.cuh"

namespace attn_run::cuda {
namespace {

// One of a lane's two queries, and its softmax so far. Four neighbouring lanes share it.
class Query {
 public:
  // A lane past the task's end repeats the last query, and saves nothing.
  __device__ Query(const AttendArguments& arguments, const Task& task, int number)
      : wanted_(number < task.end_query),
        row_((wanted_ ? number : task.end_query - 1) / arguments.group),
        head_(static_cast<int>(blockIdx.y) * arguments.group + number % arguments.group),
        plan_(arguments.rows[row_]) {}

  __device__ const float* vector(const AttendArguments& arguments) const {
    return arguments.q + (static_cast<size_t>(row_) * arguments.heads + head_) * arguments.width;
  }

  // Turns a tile's scores into weights. Returns the factor by which earlier weights shrink.
  template <int keys>
  __device__ float absorb(Fragment<keys>& scores, int side, int first_key, float slope) {
    if (first_key < plan_.first_key || first_key + keys > plan_.end_key) {
      scores.each(side, [&](float& score, int key) {
        if (first_key + key < plan_.first_key || first_key + key >= plan_.end_key) score = -INFINITY;
      });
    }
    float top = softmax_.top;
    scores.each(side, [&](const float& score, int /*key*/) { top = fmaxf(top, score); });
    top = fmaxf(top, __shfl_xor_sync(whole_warp, top, 1));
    top = fmaxf(top, __shfl_xor_sync(whole_warp, top, 2));

    const float base = top == -INFINITY ? 0 : top;  // until a key is seen
    const float factor = power_of_two((softmax_.top - base) * slope);
    softmax_ = {top, softmax_.total * factor};
    scores.each(side, [&](float& score, int /*key*/) {
      score = power_of_two((score - base) * slope);
      softmax_.total += score;
    });
    return factor;
  }

  template <int width>
  __device__ void save(const AttendArguments& arguments, int span, Fragment<width>& sums, int side) {
    softmax_.total += __shfl_xor_sync(whole_warp, softmax_.total, 1);
    softmax_.total += __shfl_xor_sync(whole_warp, softmax_.total, 2);
    const int first_span = plan_.first_key / span_keys;
    if (!wanted_ || span < first_span || span * span_keys >= plan_.end_key) return;

    const size_t part = static_cast<size_t>(plan_.first_part + span - first_span) * arguments.heads + head_;
    if (sums.own_column() == 0) arguments.part_softmaxes[part] = softmax_;
    auto* out = reinterpret_cast<float2*>(arguments.part_sums + part * width + sums.own_column());
#pragma unroll
    for (int octet = 0; octet < width / 8; ++octet) {
      out[4 * octet] = {sums.at(side, octet, 0), sums.at(side, octet, 1)};
    }
  }

 private:
  bool wanted_;
  int row_;
  int head_;
  RowPlan plan_;
  Softmax softmax_{-INFINITY, 0};  // the total is of this lane's columns only
};

// A block runs one task for one kv head. Values arrive while keys are scored, and the next keys while
// values are weighed. A warp with no queries only helps to fetch.
template <class Element, int width>
__device__ void attend(const AttendArguments& arguments) {
  using Keys = Tile<Element, width>;
  __shared__ Keys keys;
  __shared__ Keys values;

  const Task& task = arguments.tasks[blockIdx.x];
  const auto address = [&](int key) {
    return task.pages[key % span_keys / page_keys] +
           (blockIdx.y * 2 * page_keys + key % page_keys) * Keys::row_bytes;
  };
  const int first_key = task.first_key / Keys::keys * Keys::keys;
  const int end_key = task.end_key;
  keys.start_fetch(address(first_key));

  const int first_query = task.first_query + static_cast<int>(threadIdx.x / warp_threads) * warp_queries;
  const bool busy = first_query < task.end_query;
  Query queries[2] = {{arguments, task, first_query + lane() / 4},
                      {arguments, task, first_query + lane() / 4 + 8}};
  const Products<Element, width> products(queries[0].vector(arguments), queries[1].vector(arguments));
  Fragment<width> sums;

#pragma unroll 1
  for (int key = first_key; key < end_key; key += Keys::keys) {
    finish_copies();
    __syncthreads();
    values.start_fetch(address(key) + page_keys * Keys::row_bytes);
    Fragment<Keys::keys> scores;
    if (busy) products.score(keys, scores);

    finish_copies();
    __syncthreads();
    if (key + Keys::keys < end_key) keys.start_fetch(address(key + Keys::keys));
    if (!busy) continue;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float factor = queries[side].absorb(scores, side, key, arguments.slope);
      sums.each(side, [&](float& sum, int /*channel*/) { sum *= factor; });
    }
    products.weigh(values, scores, sums);
  }

  if (!busy) return;
  queries[0].save(arguments, first_key / span_keys, sums, 0);
  queries[1].save(arguments, first_key / span_keys, sums, 1);
}

// A cached value must be finite, since a query that cannot see it multiplies it by 0. So a number that is
// out of range becomes NaN in the key, which only those who see it meet.
__device__ void keep_value_finite(float& key, float& value, float limit) {
  if (fabsf(key) <= limit && fabsf(value) <= limit) return;
  key = NAN;
  value = 0;
}

}  // namespace

// The host finds these by name.
extern "C" {

__global__ void store(StoreArguments arguments) {
  const int row_bytes = arguments.width * (arguments.half ? 2 : 4);
  char* keys = arguments.places[blockIdx.x] + blockIdx.y * 2 * page_keys * row_bytes;
  char* values = keys + page_keys * row_bytes;
  const size_t first = (static_cast<size_t>(blockIdx.x) * gridDim.y + blockIdx.y) * arguments.width;
  const float limit = arguments.half ? 65504 : FLT_MAX;
  for (int pair = static_cast<int>(threadIdx.x); pair < arguments.width / 2; pair += block_threads) {
    float2 k = load2(arguments.k + first + 2 * pair);
    float2 v = load2(arguments.v + first + 2 * pair);
    keep_value_finite(k.x, v.x, limit);
    keep_value_finite(k.y, v.y, limit);
    if (arguments.half) {
      reinterpret_cast<uint32_t*>(keys)[pair] = pack_halves(k.x, k.y);
      reinterpret_cast<uint32_t*>(values)[pair] = pack_halves(v.x, v.y);
    } else {
      reinterpret_cast<float2*>(keys)[pair] = k;
      reinterpret_cast<float2*>(values)[pair] = v;
    }
  }
}

__global__ void attend_f32_64(AttendArguments arguments) { attend<float, 64>(arguments); }
__global__ void attend_f32_128(AttendArguments arguments) { attend<float, 128>(arguments); }
__global__ void attend_f32_192(AttendArguments arguments) { attend<float, 192>(arguments); }
__global__ void attend_f32_256(AttendArguments arguments) { attend<float, 256>(arguments); }
__global__ void attend_f16_64(AttendArguments arguments) { attend<Half, 64>(arguments); }
__global__ void attend_f16_128(AttendArguments arguments) { attend<Half, 128>(arguments); }
__global__ void attend_f16_192(AttendArguments arguments) { attend<Half, 192>(arguments); }
__global__ void attend_f16_256(AttendArguments arguments) { attend<Half, 256>(arguments); }

// Joins a query's parts, in order of position.
__global__ void merge(AttendArguments arguments) {
  const RowPlan plan = arguments.rows[blockIdx.x];
  const int parts = (plan.end_key - 1) / span_keys - plan.first_key / span_keys + 1;
  const auto part = [&](int i) { return static_cast<size_t>(plan.first_part + i) * gridDim.y + blockIdx.y; };
  float* z = arguments.z + (static_cast<size_t>(blockIdx.x) * gridDim.y + blockIdx.y) * arguments.width;

  float top = -INFINITY;
  for (int i = 0; i < parts; ++i) top = fmaxf(top, arguments.part_softmaxes[part(i)].top);
  for (int channel = static_cast<int>(threadIdx.x); channel < arguments.width; channel += block_threads) {
    float total = 0;
    float sum = 0;
    for (int i = 0; i < parts; ++i) {
      const Softmax softmax = arguments.part_softmaxes[part(i)];
      const float factor = power_of_two((softmax.top - top) * arguments.slope);
      total = fmaf(factor, softmax.total, total);
      sum = fmaf(factor, arguments.part_sums[part(i) * arguments.width + channel], sum);
    }
    z[channel] = sum / total;
  }
}

}  // extern "C"

}  // namespace attn_run::cuda
