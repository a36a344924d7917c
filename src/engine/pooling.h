#pragma once

#include <memory>

#include "attn_run/generate/job.h"
#include "attn_run/loader/pipeline.h"

namespace attn_run {

// A sequence whose rows become one vector.
class PooledSequence final : public Sequence {
 public:
  // Pools the states from position `first` on, and runs the modules. With no pooling in the pipeline, the
  // vector is the logits at that position.
  PooledSequence(std::vector<TokenId> ids, std::shared_ptr<const Pipeline> pipeline, size_t first,
                 size_t columns, Hooks own);

  void read(size_t position, Rows rows, const Compute& compute) override;

  std::vector<float> values;  // once it is finished

 private:
  void pool(size_t position, std::span<const float> state);
  void finish_pooling();

  std::shared_ptr<const Pipeline> pipeline_;
  size_t first_;
  size_t columns_;
  size_t next_ = 0;  // a sequence that was preempted gets its rows again
};

// Applies tanh or the sigmoid. The other functions are the kernels', and leave the values as they are.
void squash(Nonlinearity function, std::span<float> values);

}  // namespace attn_run
