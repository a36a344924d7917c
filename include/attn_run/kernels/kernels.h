#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "attn_run/kernels/cache.h"
#include "attn_run/kernels/linear.h"

namespace attn_run {

// LayerNorm if it has a bias, else RMSNorm. The arrays are padded with zeros.
struct Norm {
  size_t size = 0;  // not padded
  float epsilon = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;

  explicit operator bool() const { return weight != nullptr; }
};

// output = epilogue(input W + bias)
struct Product {
  const Linear* linear = nullptr;
  ConstRows input;
  Rows output;
  Epilogue epilogue;
  // For a quantized matrix: the input as `prepare` leaves it, [prepared_bytes].
  std::byte* prepared = nullptr;
  // What `bound_inputs` found, if it was asked.
  const uint16_t* bounds = nullptr;
};

// One head of a gated delta rule, over consecutive positions. At each of them
//   S *= decay;  S += k (beta (v - k S));  out = q S
struct DeltaRule {
  float* state;  // S, [k.columns][v.columns], in an order of the kernel's own
  ConstRows q;
  ConstRows k;
  ConstRows v;
  ConstRows decays;  // one column
  ConstRows betas;   // likewise
  Rows out;          // as v
};

constexpr size_t prepared_bytes(size_t rows, size_t inputs) {
  return 4 * padded(rows) + rows * (4 * inputs + 64);
}
constexpr size_t prepare_scratch(size_t inputs) { return 5 * inputs; }
constexpr size_t multiply_scratch(size_t rows) { return rows * panel_width * sizeof(float); }

// All the SIMD code, for one kind of CPU. Every target gives the same bits. Each function runs on the
// calling thread. Raw pointers are to 64-byte aligned, padded arrays; spans may be any.
struct Kernels {
  std::string_view name;

  // Computes `rows` of one panel's outputs, and meanwhile fetches `next`, the panel that will follow.
  void (*multiply)(const Product& product, size_t panel, Range rows, const std::byte* next,
                   std::byte* scratch);
  // Rounds one input row of a quantized product to bytes.
  void (*prepare)(const Product& product, size_t row, std::byte* scratch);
  // Null but on a CPU that multiplies several rows by a q8 matrix faster if it knows how large the weights
  // are. Fills some groups' part of `bounds`, [inputs / 2].
  void (*bound_inputs)(const Linear& linear, Range groups, uint16_t* bounds);
  // Gives back one column of W, [inputs]: how an embedding is looked up.
  void (*read_column)(const Linear& linear, size_t column, float* out);
  // Writes `count` elements of each of 64 columns as [count][64]. An element is 2 or 4 bytes.
  void (*interleave)(const std::byte* const* columns, size_t count, size_t element_size, std::byte* out);

  // Of each row. `out` may be `in`.
  void (*normalize)(const Norm& norm, ConstRows in, Rows out);
  // Turns each pair of channels (i, i + pairs) of `head` by the angle of cos[i] and sin[i].
  void (*rotate)(float* head, const float* cos, const float* sin, size_t pairs);
  // Multiplies each block of 64 by the Hadamard matrix, whose square is 64 times the identity.
  void (*hadamard)(float* values, size_t count);
  // x = cap * tanh(x / cap)
  void (*soft_cap)(float* values, size_t count, float cap);
  // out = values * activation(gates). `out` may be `values`.
  void (*gate)(const float* values, const float* gates, size_t count, Activation activation, float* out);

  // A causal convolution of each column by itself, down the rows and in place, and then the activation.
  // `taps` is [taps][columns], the oldest first, and `history` the [taps - 1][columns] inputs before the
  // rows.
  void (*convolve)(ConstRows taps, float* history, Rows values, Activation activation);
  // In place: beta = sigmoid(beta), and decay = exp(rate * softplus(decay)).
  void (*delta_gates)(float* betas, float* decays, const float* rates, size_t count);
  void (*delta_rule)(const DeltaRule& rule);

  // Puts the keys of the positions from `position` on in their pages, and their values unless there are none.
  void (*store)(const HeadCache& cache, size_t position, ConstRows keys, ConstRows values);
  // Copies at least the first `positions` of one cache's first page to the other's.
  void (*copy_positions)(const HeadCache& from, const HeadCache& to, size_t positions);
  // For up to tile_rows queries: out = softmax(scale * q k^T) v, [width].
  void (*attend)(const HeadCache& cache, std::span<const Query> queries, float scale, float* scratch);
  // The same softmax alone: out[key] for each visible key. `out` need not be aligned.
  void (*attention_weights)(const HeadCache& cache, std::span<const Query> queries, float scale,
                            float* scratch);

  float (*sum)(std::span<const float> values);
  float (*maximum)(std::span<const float> values);
  // The index of the first value that is at least `threshold`, or the size.
  size_t (*find_at_least)(std::span<const float> values, float threshold);
  // Returns the sum of exp((x - top) * scale), and unless `out` is null stores the terms there.
  float (*exponentiate)(std::span<const float> values, float top, float scale, float* out);
  void (*zero_below)(std::span<float> values, float threshold);
};

// The targets that this CPU can run, best first.
std::vector<const Kernels*> usable_kernels();

// The best of them, or the one that ATTN_RUN_CPU names.
const Kernels& choose_kernels();

}  // namespace attn_run
