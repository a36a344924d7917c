#pragma once

#include <memory>
#include <span>
#include <vector>

#include "attn_run/base/team.h"
#include "attn_run/base/token.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// One token of one sequence. In a step, a sequence's rows stand together, in order of position.
struct Row {
  uint32_t sequence = 0;
  uint32_t position = 0;
  TokenId token = 0;
  bool wants_logits = false;
  const PageId* pages = nullptr;  // the sequence's pages, up to this position's
};

// The rows from `first` on that belong to its sequence.
inline Range sequence_run(std::span<const Row> rows, size_t first) {
  size_t end = first;
  while (end < rows.size() && rows[end].sequence == rows[first].sequence) ++end;
  return {first, end};
}

struct AttentionShape {
  struct Layer {
    size_t window = 0;  // see visible_keys
    bool int8 = false;  // how keys and values are cached
  };

  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  float scale = 0;  // of the scores
  std::vector<Layer> layers;

  // In rows of q, k, v and z, each head is padded with zeros to this many columns.
  size_t head_width() const { return padded(head_size); }
  size_t kv_head_of(size_t head) const { return head / (heads / kv_heads); }
  CacheFormat cache_format(size_t layer) const { return {layers[layer].int8, head_width()}; }

  // What a page takes, over all layers.
  size_t page_bytes() const;
};

// A back end: q, k and v in, z out. It owns the cached keys and values, in numbered pages.
// Every worker of a team makes the same calls: for each layer, store and then attend.
class Attention {
 public:
  virtual ~Attention() = default;

  // Caches k and v, [rows, kv_heads * head_width]. A worker calls it once its own share of them is ready.
  virtual void store(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) = 0;

  // z = softmax(scale * q k^T) v, both [rows, heads * head_width], for any of the stored rows, or none.
  // A worker calls it once its own share of q is ready, and on return all of z is.
  virtual void attend(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows q, Rows z) = 0;

  // Between steps.
  virtual void copy_page(PageId from, PageId to) = 0;
};

struct AttentionLimits {
  size_t threads = 1;
  size_t pages = 0;
  size_t length = 0;  // of a sequence
};

std::unique_ptr<Attention> make_cpu_attention(const AttentionShape& shape, const AttentionLimits& limits,
                                              const Kernels& kernels);

// Fails, and says which is missing, without CUDA in the build, a driver or a GPU.
std::unique_ptr<Attention> make_cuda_attention(const AttentionShape& shape, const AttentionLimits& limits);
bool built_with_cuda();

enum class Backend { cpu, cuda };

inline std::unique_ptr<Attention> make_attention(Backend backend, const AttentionShape& shape,
                                                 const AttentionLimits& limits, const Kernels& kernels) {
  return backend == Backend::cuda ? make_cuda_attention(shape, limits)
                                  : make_cpu_attention(shape, limits, kernels);
}

}  // namespace attn_run
