#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/model/config.h"
#include "attn_run/model/hook.h"
#include "attn_run/model/tensor_store.h"

namespace attn_run {

// A decoder's look at the encoder's output, between its own attention and its FFN.
struct CrossAttention {
  Norm norm;
  Linear q;
  Linear kv;  // of the encoder's output
  Linear output;
};

// What a layer with a state has between its projections.
struct StateWeights {
  ConstRows taps;                      // [taps][the columns that are convolved]
  const float* decay_rates = nullptr;  // [value heads], not positive
  Norm norm;                           // of a value head
};

// Members are named as in the store, after "layers.N.". A norm that the model lacks is empty.
struct Layer {
  Norm attention_norm;
  // width -> q, k and v, head by head. In parts (qkv, qkv_1...) if a GGUF file has them in different formats.
  std::vector<Linear> qkv;
  Norm q_norm;  // of each head, or of all at once
  Norm k_norm;
  std::optional<StateWeights> state;  // taps, decay_rates, state_norm
  Linear output;                      // z -> width
  Norm attention_output_norm;

  std::optional<CrossAttention> cross;  // cross_norm, cross_q...

  Norm ffn_norm;
  Linear up;  // width -> ffn_width, with the gate's columns if there is one
  Linear down;
  Norm ffn_output_norm;

  // Those that its own rows pass, in order.
  std::vector<const Linear*> matrices() const;
  size_t bytes() const;  // of those
};

// The one list of a layer's matrices. Calls visit(name, matrix, the site of its input) for each, in the order
// of their use.
template <class MaybeConstLayer, class Visit>
void for_each_matrix(MaybeConstLayer& layer, const Visit& visit) {
  for (size_t part = 0; part < layer.qkv.size(); ++part)
    visit(part == 0 ? "qkv" : "qkv_" + std::to_string(part), layer.qkv[part], Site::qkv_input);
  visit("output", layer.output, layer.state ? Site::state_output : Site::z);
  if (layer.cross) {
    visit("cross_kv", layer.cross->kv, Site::head_input);  // the encoder's
    visit("cross_q", layer.cross->q, Site::cross_input);
    visit("cross_output", layer.cross->output, Site::cross_z);
  }
  visit("up", layer.up, Site::up_input);
  visit("down", layer.down, Site::down_input);
}

// What stands before a stack's layers, and after them.
struct StackEnds {
  Linear embedding;  // a column per token; the head itself if they are tied
  Linear positions;  // a column per position, if they are learned
  Norm embedding_norm;
  Norm final_norm;
};

// In the store, an encoder-decoder has this before the names of its encoder's ends and relative bias.
inline constexpr std::string_view source_prefix = "source.";

std::string layer_tensor(size_t layer, std::string_view name);

// A model's numbers: checked views of a store, which it keeps alive.
struct Weights {
  Weights(Config model_config, TensorStore packed);

  Config config;
  TensorStore store;

  StackEnds ends;
  StackEnds source_ends;  // of an encoder-decoder's encoder
  Linear types;           // a column per token type
  std::vector<Layer> layers;
  Linear transform;  // see Config::transform
  Norm transform_norm;
  Linear head;

  const StackEnds& ends_of(Stack stack) const { return stack == config.last_stack() ? ends : source_ends; }

  // Matrices, by name, whose panels were left in the model's file; see LoadOptions::by_layer. The function
  // writes them to memory that is zeroed, or that held those of a matrix of the same shape.
  std::map<std::string, std::function<void(std::span<std::byte> panels)>> unread;
};

}  // namespace attn_run
