// What the host hands to the kernels. Every pointer is an address on the device.
#pragma once

#include <cstdint>

namespace attn_run::cuda {

// One head's part of a page is keys [page_keys][width], then values likewise, in f32 or f16.
constexpr int page_keys = 64;

constexpr int warp_threads = 32;
constexpr int block_threads = 128;

// A query is one head of one row.
constexpr int warp_queries = 16;
constexpr int block_queries = warp_queries * block_threads / warp_threads;

// Keys are split into spans, which run side by side: a step has too few queries to fill a GPU. Spans start
// at fixed positions, so a query's sums have one order, whatever runs beside it.
constexpr int span_keys = 512;

// The grid is [rows, kv_heads].
struct StoreArguments {
  const float* k;       // [rows, kv_heads, width]
  const float* v;       // likewise
  char* const* places;  // [rows], of the first head's key
  int width;
  bool half;
};

struct RowPlan {
  int first_key;
  int end_key;
  int first_part;  // it has a part for each span that it sees
};

// A few queries against one span of keys. Queries are numbered row * group + head within the group.
struct Task {
  int first_query;
  int end_query;
  int first_key;
  int end_key;
  const char* pages[span_keys / page_keys];  // the span's, at the layer's first head; null if not seen
};

// The state of a softmax over some of a query's keys.
struct Softmax {
  float top;    // the greatest score
  float total;  // of the weights, which are relative to the top's
};

// The grid is [tasks, kv_heads] to attend, and [rows, heads] to merge the parts.
struct AttendArguments {
  const float* q;  // [rows, heads, width]
  const RowPlan* rows;
  const Task* tasks;
  float* part_sums;         // [parts, heads, width], of weighted values
  Softmax* part_softmaxes;  // [parts, heads]
  float* z;                 // [rows, heads, width]
  int heads;
  int group;  // heads per kv head
  int width;
  float slope;  // from a score to a power of 2
};

}  // namespace attn_run::cuda
