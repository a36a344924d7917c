#pragma once

#include <map>

#include "attn_run/attention/page_tables.h"
#include "dense.h"
#include "sample_text.h"

namespace attn_run {

// Takes texts through a model one layer at a time. Between layers it keeps only their residual streams, and
// of the matrices that are unread it has only one layer's in memory.
class Replay final : private Hook {
 public:
  enum class Inputs { dropped, kept };

  // It shares no memory with `weights`: a layer's must last until that layer has run, and the rest until the
  // end.
  Replay(const Weights& weights, const Compute& compute, Texts texts, Inputs inputs = Inputs::dropped);

  Texts texts() const { return texts_; }
  size_t tokens() const { return residual_.rows; }

  // Layers run in order, from 0. Returns the layer's matrices, which last until the next call, or one for
  // logits.
  const Layer& run(size_t layer);
  void run_all(const Progress& progress = no_progress);

  // [tokens, inputs] of the matrix that `site` feeds, in the latest layer, if they are kept. The caller may
  // overwrite them.
  Rows inputs(Site site) const { return inputs_.at(site); }

  // After the last layer: [tokens, width].
  Rows head_inputs() const { return residual_; }
  // And for up to Decoder::usual_rows tokens: [tokens, vocabulary], until the next call.
  ConstRows logits(Range tokens);

 private:
  void read_matrices();
  std::vector<Row> rows_of(Range tokens) const;

  bool wants(Site site, size_t layer) const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

  Weights weights_;
  Norm final_norm_;
  const Kernels& kernels_;
  Texts texts_;
  PageTables pages_;
  Decoder decoder_;
  size_t layer_ = 0;  // one past the last for logits
  Dense residual_;
  std::map<Site, Dense> inputs_;
  std::map<Site, Buffer> panels_;  // of the latest layer's unread matrices, by their input
};

}  // namespace attn_run
