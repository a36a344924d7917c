#pragma once

#include <vector>

#include "attn_run/kernels/matmul.h"
#include "attn_run/model/weights.h"

namespace attn_run {

// Finds the greatest few logits of a large q8 head while reading little more than half of its bytes.
class Shortlist {
 public:
  // So many steps read the whole head first. The copy costs about what they would have saved.
  static constexpr size_t first_wait = 8;

  Shortlist(const Weights& weights, const Kernels& kernels);

  // Before each step that needs only the `best` logits of each of its rows: whether `run` should give them.
  bool takes_step(size_t rows, size_t best);

  // As Matmul::run with the head, but a logit that is not among its row's `best` may be wrong, though it
  // stays below those.
  void run(Worker& worker, Matmul& matmul, ConstRows input, Rows logits, size_t best);

 private:
  void fill_copy(Range panels);
  float margin(std::span<const float> input);
  void find_bounds(Range panels, ConstRows estimates);
  void pick_likeliest(size_t rows, size_t best);
  void pick_rivals(ConstRows logits, size_t best);
  void pick(size_t panel);
  Range tokens_of(size_t panel) const;

  const Linear& head_;
  const Kernels& kernels_;
  size_t tokens_;
  size_t panels_;
  bool pays_;
  size_t wait_ = first_wait;
  float credit_ = 0;  // what the last steps saved, in heads

  std::vector<uint8_t> dither_;   // [inputs]
  std::vector<uint8_t> offsets_;  // 127 more, laid out as a panel
  Buffer codes_;
  Buffer scales_;
  Linear copy_;
  bool is_filled_ = false;

  Buffer row_;                  // [inputs]
  std::vector<float> margins_;  // [rows], in units of a column's scale
  std::vector<float> bounds_;   // [rows][panels]: no logit of the panel is greater
  std::vector<size_t> picked_;  // the panels that are computed in full, in this step
  std::vector<bool> is_picked_;
};

}  // namespace attn_run
