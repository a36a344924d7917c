#pragma once

#include <limits>
#include <memory>
#include <optional>

#include "attn_run/kernels/matmul.h"
#include "attn_run/model/hook.h"
#include "attn_run/model/shortlist.h"
#include "attn_run/model/state_layers.h"
#include "attn_run/model/weights.h"

namespace attn_run {

// What runs a model. Only the back end changes a result, by its rounding.
struct Compute {
  size_t threads = 1;
  const Kernels* kernels = &choose_kernels();
  Backend backend = Backend::cpu;  // of attention
};

inline constexpr size_t all_logits = std::numeric_limits<size_t>::max();

// Prefill, decode, a mixed batch, scoring and checking a draft are all this.
struct Step {
  std::span<const Row> rows;
  Hook* hook = nullptr;
  // A step that starts past layer 0 needs a hook to fill that layer's `resid`. One that stops early ends
  // with its last layer's k and v, but for rows that want logits: those get them from that layer's output.
  Range layers{0, std::numeric_limits<size_t>::max()};
  // If there are any, only these tokens' logits are computed.
  std::span<const TokenId> only_logits = {};
  // The one that the rows pass, by default the model's last. `layers` is cut to it. An encoder's sequences
  // must be whole. An encoder-decoder's give no logits, but fill their pages for the cross-attention of
  // those of the decoder's layers that are within `layers`.
  std::optional<Stack> stack = std::nullopt;
  // If not, the rows that want logits stop at Decoder::states.
  bool wants_logits = true;
  // Only so many of each row's greatest logits need be right. The others stay below them.
  size_t best_logits = all_logits;
};

// The transformer. A row's result depends on its own sequence alone, not on what runs beside it.
class Decoder {
 public:
  // A step of this many rows keeps its activations in the cache.
  static constexpr size_t usual_rows = 384;
  // An encoder takes whole texts, and alone has small matrices, so that its threads wait less in a larger
  // step. A step of the decoder never has more than usual_rows.
  static size_t max_rows(const Config& config) {
    if (!config.has(Stack::encoder)) return usual_rows;
    return std::max(config.context, config.has(Stack::decoder) ? usual_rows : 2 * usual_rows);
  }

  // The cache has `pages` pages, which cost memory only once they are used. Rows that name their
  // recent pages may do with fewer of those.
  Decoder(const Weights& weights, const Compute& compute, size_t pages)
      : Decoder(weights, compute, pages, pages) {}
  Decoder(const Weights& weights, const Compute& compute, size_t pages, size_t recent_pages);

  // Returns [rows that want logits, outputs], in order. It is the caller's until the next step.
  Rows run(const Step& step);

  // The same rows after the final norm, [rows, width]: transformers' last_hidden_state.
  Rows states() const;

  // The logits of up to usual_rows rows of the residual stream, as if the last layer had left them.
  Rows unembed(ConstRows residual, std::span<const TokenId> only_logits = {});

  // Copies that touch no page in common may run on several threads.
  void copy_page(PageId from, PageId to, size_t positions, PagePart part);
  // Both parts, whole.
  void copy_page(PageId from, PageId to);

 private:
  class Pass;

  void read_positions(std::span<const Row> rows);

  // [max_rows, columns]
  struct Activations {
    Activations(size_t rows, size_t width) : columns(padded(width)), memory(rows * columns * sizeof(float)) {}
    Rows first(size_t rows) const { return {memory.as<float>().data(), rows, columns}; }

    size_t columns;
    Buffer memory;
  };

  const Weights& weights_;
  Compute compute_;
  size_t max_rows_;
  std::unique_ptr<Attention> attention_;
  StateLayers state_layers_;
  Matmul matmul_;
  Shortlist shortlist_;
  bool uses_shortlist_ = false;  // in this step

  std::vector<std::vector<const Linear*>> matrices_;  // by layer
  std::vector<Row> logit_rows_;
  Rows states_;
  Activations types_;      // a row for each, since a column is slow to read
  Activations positions_;  // likewise for an encoder's, which each text has again
  size_t known_positions_ = 0;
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
