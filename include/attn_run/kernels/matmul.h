#pragma once

#include "attn_run/base/memory.h"
#include "attn_run/base/team.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// Matrix products on a team. Threads split the outputs, never a sum, so their number changes no bit.
class Matmul {
 public:
  Matmul(const Kernels& kernels, size_t threads, size_t max_rows, size_t max_inputs);

  // output = epilogue(input W + bias). Every worker calls it once its own share of the input rows is
  // ready, and on return all of the output is. Workers that wait fetch the `following` matrix.
  void run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue = {},
           const Linear* following = nullptr);

 private:
  const Kernels& kernels_;
  size_t scratch_bytes_;
  Buffer scratch_;  // [threads][scratch_bytes_]
  Buffer codes_;    // [rows][inputs]
  Buffer scales_;   // [rows]
};

}  // namespace attn_run
