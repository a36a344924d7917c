#pragma once

#include <map>
#include <utility>
#include <vector>

#include "attn_run/base/memory.h"
#include "attn_run/base/team.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// Some whole panels of `linear`.
Linear columns_of(Linear linear, size_t first, size_t count);

// Matrix products on a team. Threads split the outputs, never a sum, so their number changes no bit.
// It remembers facts about quantized matrices by their address, so those must outlive it unchanged.
class Matmul {
 public:
  Matmul(const Kernels& kernels, size_t threads, size_t max_rows, size_t max_inputs);

  // output = epilogue(input W + bias). Every worker calls it once its own share of the input rows is
  // ready, and on return all of the output is. Workers that wait fetch the `following` matrix.
  void run(Worker& worker, const Linear& linear, ConstRows input, Rows output, Epilogue epilogue = {},
           const Linear* following = nullptr);

  // The same for just the listed panels' outputs, and a few rows.
  void run_panels(Worker& worker, const Linear& linear, ConstRows input, Rows output,
                  std::span<const size_t> panels);

 private:
  std::byte* prepare(Worker& worker, const Product& product);
  const uint16_t* bounds_for(Worker& worker, const Linear& linear, size_t rows);

  const Kernels& kernels_;
  size_t scratch_bytes_;
  Buffer scratch_;  // [threads][scratch_bytes_]
  Buffer prepared_;
  std::map<std::pair<const std::byte*, size_t>, std::vector<uint16_t>> bounds_;  // by panels and outputs
};

}  // namespace attn_run
