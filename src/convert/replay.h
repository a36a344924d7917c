#pragma once

#include <map>

#include "dense.h"
#include "texts.h"

namespace attn_run {

// Takes texts through a model one layer at a time. Between layers it keeps only their residual streams, and
// of the matrices that are unread it has only one layer's in memory.
class Replay final : private Hook {
 public:
  enum class Inputs { dropped, kept };

  // It shares no memory with `weights`: a layer's must last until that layer has run, and the rest until the
  // end.
  Replay(const Weights& weights, const Compute& compute, Texts texts, Inputs inputs = Inputs::dropped);

  const Config& config() const { return weights_.config; }
  const Texts& texts() const { return texts_; }

  // Layers run in order, from 0. Returns the layer's matrices, which last until the next call, or one for
  // logits.
  const Layer& run(size_t layer);
  void run_all(const Progress& progress = no_progress);

  // [tokens, inputs] of one of the latest layer's matrices, if they are kept. The caller may overwrite them.
  Rows inputs(const std::string& matrix) const { return inputs_.at(matrix).rows; }

  // The rest are for after the last layer. [the texts' tokens, end to end, width]:
  ConstRows states() const { return stream_of(config().last_stack()).residual; }
  // The same after any transform. It is the last use of a replay, and the caller may overwrite them.
  Rows head_inputs();
  // For up to Decoder::usual_rows of those tokens: [tokens, outputs], until the next call.
  ConstRows logits(std::span<const size_t> tokens);

 private:
  // The rows of one stack.
  struct Stream {
    std::vector<Row> rows;
    std::vector<size_t> group_starts{0};  // and the last one's end. A group's texts share the cache
    Dense residual{0, 0};
    Norm final_norm;
  };

  struct KeptInputs {
    Site site;
    Dense rows;
  };

  const Stream& stream_of(Stack stack) const { return streams_[static_cast<size_t>(stack)]; }
  Stream& stream_of(Stack stack) { return streams_[static_cast<size_t>(stack)]; }
  void make_rows();
  void prepare_matrices(Stack stack);
  void run_group(Stack stack, size_t group);

  bool wants(Site site, size_t layer) const override;
  bool wants_every_row() const override { return true; }
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

  Weights weights_;
  Compute compute_;
  Texts texts_;
  Inputs kept_;
  std::vector<PageId> pages_;
  Decoder decoder_;
  std::array<Stream, 2> streams_;
  size_t layer_ = 0;  // one past the last for logits
  Stack step_stack_ = Stack::decoder;
  Rows step_residual_;
  size_t step_start_ = 0;                     // in its stream
  std::map<std::string, KeptInputs> inputs_;  // by the matrix's name within a layer
  std::map<std::string, Buffer> panels_;      // likewise, of the latest layer's unread matrices
};

}  // namespace attn_run
