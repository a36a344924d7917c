#include "attn_run/attention/attention.h"
#include "attn_run/base/error.h"

namespace attn_run {

bool built_with_cuda() { return false; }

std::unique_ptr<Attention> make_cuda_attention(const AttentionShape& /*shape*/,
                                               const AttentionLimits& /*limits*/) {
  fail(
      "this attn-run was built without CUDA. Use `attention_backend` cpu, or install the CUDA toolkit and "
      "build again with -DATTN_RUN_CUDA=ON.");
}

}  // namespace attn_run
