#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/model/config.h"
#include "attn_run/model/tensor_store.h"

namespace attn_run {

// Members are named as in the store, after "layers.N.". A norm that the model lacks is empty.
struct Layer {
  Norm attention_norm;
  Linear qkv;  // width -> q, k and v, head by head
  // The rest of those columns, where a GGUF file has q, k and v in different formats: qkv_1, qkv_2.
  std::vector<Linear> more_qkv;
  Norm q_norm;
  Norm k_norm;
  Linear output;  // z -> width
  Norm attention_output_norm;

  Norm ffn_norm;
  Linear up;  // width -> ffn_width, with the gate's columns if there is one
  Linear down;
  Norm ffn_output_norm;
};

std::string layer_tensor(size_t layer, std::string_view name);

// A model's numbers: checked views of a store, which it keeps alive.
struct Weights {
  Weights(Config model_config, TensorStore packed);

  Config config;
  TensorStore store;

  Linear embedding;  // a column per token; the head itself if they are tied
  Linear positions;  // a column per position, if they are learned
  std::vector<Layer> layers;
  Norm final_norm;
  Linear head;

  // Matrices, by name, whose panels were left in the model's file; see LoadOptions::by_layer. The function
  // writes them to memory that is zeroed, or that held those of a matrix of the same shape.
  std::map<std::string, std::function<void(std::span<std::byte> panels)>> unread;
};

}  // namespace attn_run
