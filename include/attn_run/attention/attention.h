#pragma once

#include <memory>
#include <span>
#include <vector>

#include "attn_run/base/team.h"
#include "attn_run/base/token.h"
#include "attn_run/kernels/kernels.h"

namespace attn_run {

// Layers with a window or a state need only a sequence's last pages. Theirs lie apart, and can be given back.
enum class PagePart { lasting, recent };

// One token of one sequence. In a step, a sequence's rows stand together, in order of position.
struct Row {
  uint32_t sequence = 0;
  uint32_t position = 0;
  TokenId token = 0;
  bool wants_logits = false;
  const PageId* pages = nullptr;  // the sequence's pages, up to this position's
  // The source is what an encoder reads: the row's own sequence there, and after it what a decoder looks at.
  uint32_t source_length = 0;
  const PageId* source_pages = nullptr;  // for a decoder's row
  uint8_t type = 0;                      // which text of a pair the token is from, if the model asks
  Range hidden_keys = {};                // earlier positions that the row must not see
  // Where the layers that soon forget have their pages, if not under the same numbers; see PagePart.
  const PageId* recent_pages = nullptr;
  bool is_long = false;  // its sequence has more tokens than Config::short_length

  const PageId* pages_of(PagePart part) const {
    return part == PagePart::recent && recent_pages != nullptr ? recent_pages : pages;
  }
};

// The rows from `first` on that belong to its sequence.
inline Range sequence_run(std::span<const Row> rows, size_t first) {
  size_t end = first;
  while (end < rows.size() && rows[end].sequence == rows[first].sequence) ++end;
  return {first, end};
}

// What T5 and MPNet add to a score, by head and by the key's distance from the query.
class RelativeBias {
 public:
  // `near` is [heads][2 * reach + 1], from distance -reach on. Keys further away get what the last do.
  RelativeBias(ConstRows near, size_t context);

  // As Query::bias.
  const float* of(size_t head, size_t position) const { return &table_[(2 * head + 1) * side_ - position]; }

 private:
  size_t side_;
  std::vector<float> table_;  // [heads][2 * side_]
};

// Whose keys and values a query reads: its own sequence's, or in cross-attention the source's.
enum class KeysOf { own, source };

// How a layer lets a token use those before it. All but attention carry a state; see model/state_layers.h.
enum class Mixer { attention, convolution, delta };

// Where each attention layer starts in its part of a page, and the parts' sizes.
struct PageLayout {
  std::vector<size_t> offsets;
  size_t lasting_bytes = 0;
  size_t recent_bytes = 0;
};

struct AttentionShape {
  struct Layer {
    size_t window = 0;           // see visible_keys
    bool int8 = false;           // how keys and values are cached
    bool bidirectional = false;  // an encoder's; those come first
    bool rotary = true;          // if the model is
    Mixer mixer = Mixer::attention;
    std::shared_ptr<const RelativeBias> bias = nullptr;  // set by Weights
  };

  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  float scale = 0;  // of the scores
  std::vector<Layer> layers;
  float score_cap = 0;        // see Query
  bool narrow_heads = false;  // they have 32 channels, and two share a panel

  // In rows of q, k, v and z, each head is padded with zeros to this many columns.
  size_t head_width() const { return narrow_heads ? narrow_head : padded(head_size); }
  size_t kv_head_of(size_t head) const { return head / (heads / kv_heads); }
  CacheFormat cache_format(size_t layer) const { return {layers[layer].int8, head_width()}; }

  bool attends(size_t layer) const { return layers[layer].mixer == Mixer::attention; }
  PagePart part_of(size_t layer) const {
    return layers[layer].window != 0 ? PagePart::recent : PagePart::lasting;
  }

  // What a row's head sees, and what is done to its scores. The caller adds `q` and `out`.
  Query query(size_t layer, size_t head, const Row& row, KeysOf keys = KeysOf::own) const {
    const Layer& kind = layers[layer];
    if (keys == KeysOf::source) return {.keys = {0, row.source_length}};
    return {
        .keys = kind.bidirectional ? Range{0, row.source_length} : visible_keys(row.position, kind.window),
        .hidden = row.hidden_keys,
        .bias = kind.bias ? kind.bias->of(head, row.position) : nullptr,
        .cap = score_cap};
  }

  // An encoder's keys are done with when their layer is, so its layers use one place in turn.
  PageLayout page_layout() const;
  // Of both parts.
  size_t page_bytes() const;
};

// A back end: q, k and v in, z out. It owns the cached keys and values, in numbered pages.
// Every worker of a team makes the same calls: for each layer, store and then attend. In a source's pages,
// the places of the decoder's layers hold the keys and values of their cross-attention.
class Attention {
 public:
  virtual ~Attention() = default;

  // Caches k and v, [rows, kv_heads * head_width]. A worker calls it once its own share of them is ready.
  virtual void store(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) = 0;

  // z = softmax(scale * q k^T) v, both [rows, heads * head_width], for any of the stored rows, or none.
  // A worker calls it once its own share of q is ready, and on return all of z is.
  virtual void attend(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows q, Rows z,
                      KeysOf keys) = 0;

  // Between steps. Only the page's first `positions` need arrive.
  virtual void copy_page(PageId from, PageId to, size_t positions, PagePart part) = 0;
};

struct AttentionLimits {
  size_t threads = 1;
  size_t pages = 0;
  size_t length = 0;  // of a sequence
  size_t recent_pages = pages;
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
