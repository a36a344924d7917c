// A model's tensors as a file has them, and their packing into panels.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "attn_run/formats/gguf.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

// A stored tensor, read a row of its last dimension at a time.
struct Source {
  DType type = DType::f32;
  std::vector<size_t> shape;
  // `scratch` has room for the row as f32, for a source that must decode it. Safe on several threads.
  std::function<const std::byte*(size_t row, float* scratch)> row;
  // Says that these rows need not stay in memory.
  std::function<void(Range rows)> release = [](Range /*rows*/) {};
  // If it is to run on its own codes: the same tensor, as the file has it.
  const GgufTensor* coded = nullptr;

  const GgufEncoding* encoding() const { return coded != nullptr ? coded->encoding : nullptr; }
};

// A tensor whose rows are used as they lie in `file`, which it keeps open.
Source stored_source(const Tensor& tensor, size_t row_bytes, const std::shared_ptr<const MappedFile>& file);

using Checkpoint = std::map<std::string, Source, std::less<>>;

// In a layer with a state. A convolution has only `input`, `taps` and `output`.
struct StateNames {
  std::string_view input;  // B, C and x; or q, k and v
  std::string_view gate;
  std::string_view input_and_gate;  // if those two are one matrix
  std::string_view beta, decay;
  std::string_view beta_and_decay;
  std::string_view decay_bias;
  std::string_view decay_rates;  // a whole name
  std::string_view taps;
  std::string_view norm;
  std::string_view output;
  bool rates_are_logs = false;  // of minus the rate
};

// Where a family keeps its tensors. Each name is completed by "weight" or "bias". A bias is used if the
// checkpoint has it, and an empty name is a part that the family lacks.
struct TensorNames {
  std::string_view prefix;  // that the names below, but for the heads, may or may not have
  std::string_view embedding;
  std::string_view shared_embedding;  // of both stacks, if the checkpoint has none for this one
  std::string_view positions;
  std::string_view types;
  std::string_view embedding_norm;
  std::string_view relative_bias;  // [buckets, heads]
  std::string_view final_norm;
  std::string_view transform, transform_norm;
  std::string_view head = "lm_head.";
  std::string_view other_head;
  std::string_view head_bias;  // if it is not beside the head
  std::string_view layers;     // then come the layer's number, a dot, and the names below

  std::string_view attention_norm;
  std::string_view qkv;  // all of q, k and v in turn, if they are not apart
  std::string_view q, k, v;
  std::string_view q_norm, k_norm;
  std::string_view output;
  std::string_view attention_output_norm;
  std::string_view cross_norm;
  std::string_view cross_qkv;
  std::string_view cross_q, cross_k, cross_v;
  std::string_view cross_output;
  std::string_view ffn_norm;
  std::string_view gate, up, down;  // a gate with up's name is the first half of that matrix
  std::string_view ffn_output_norm;
  StateNames state;

  bool layer_norm = false;  // else RMSNorm
  bool final_norm_optional = false;
  bool norms_add_one = false;     // a norm multiplies by 1 + weight
  bool norms_span_heads = false;  // q_norm and k_norm take all heads at once
  bool inputs_first = false;      // a layer's matrices are [inputs, outputs]
  bool qkv_by_head = false;       // qkv holds q, k and v of head 0, then of head 1
  bool pairs_adjacent = false;    // in a head of q or k, rotary pair i is rows 2i and 2i + 1
  size_t first_position = 0;      // the row of `positions` that position 0 has
};

struct Architecture {
  Config config;
  TensorNames names;
  bool tied = false;              // a checkpoint may have just one of the embedding and the head
  TensorNames source_names = {};  // of an encoder-decoder's encoder
  float logit_scale = 1;          // which goes into the final norm
  size_t bias_buckets = 0;
  // Parts of the names of tensors that serve other tasks.
  std::span<const std::string_view> ignored = {};
};

// An Error names any tensor that is missing, does not fit the config, or has no place in it.
Weights pack_weights(const Architecture& architecture, const Checkpoint& checkpoint,
                     const LoadOptions& options);

}  // namespace attn_run
