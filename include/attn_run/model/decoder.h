#pragma once

#include <limits>
#include <memory>

#include "attn_run/kernels/matmul.h"
#include "attn_run/model/hook.h"
#include "attn_run/model/weights.h"

namespace attn_run {

// What runs a model. Only the back end changes a result, by its rounding.
struct Compute {
  size_t threads = 1;
  const Kernels* kernels = &choose_kernels();
  Backend backend = Backend::cpu;  // of attention
};

// Prefill, decode, a mixed batch, scoring and checking a draft are all this.
struct Step {
  std::span<const Row> rows;
  Hook* hook = nullptr;
  // A step that starts past layer 0 needs a hook to fill that layer's `resid`. One that stops early ends
  // with its last layer's k and v, but for rows that want logits: those get them from that layer's output.
  Range layers{0, std::numeric_limits<size_t>::max()};
  // If there are any, only these tokens' logits are computed.
  std::span<const TokenId> only_logits = {};
};

// The transformer. A row's result depends on its own sequence alone, not on what runs beside it.
class Decoder {
 public:
  static constexpr size_t max_rows = 384;

  // The cache has `pages` pages, which cost memory only once they are used.
  Decoder(const Weights& weights, const Compute& compute, size_t pages);

  // Returns [rows that want logits, vocabulary], in order. It is the caller's until the next step.
  Rows run(const Step& step);

  void copy_page(PageId from, PageId to) { attention_->copy_page(from, to); }

 private:
  class Pass;

  // [max_rows, columns]
  struct Activations {
    explicit Activations(size_t width) : columns(padded(width)), memory(max_rows * columns * sizeof(float)) {}
    Rows first(size_t rows) const { return {memory.as<float>().data(), rows, columns}; }

    size_t columns;
    Buffer memory;
  };

  const Weights& weights_;
  Compute compute_;
  std::unique_ptr<Attention> attention_;
  Matmul matmul_;

  std::vector<Row> logit_rows_;
  Activations residual_;
  Activations normed_;
  Activations branch_;
  Activations angles_;  // for each set of frequencies: cos, then sin
  Activations qkv_;
  Activations z_;
  Activations hidden_;
  Activations logits_;
};

}  // namespace attn_run
