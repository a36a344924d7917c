#pragma once

#include <string>
#include <vector>

#include "attn_run/attention/attention.h"

namespace attn_run {

inline constexpr size_t max_layers = 1024;

// Where a layer's norms stand, for its two branches f (attention) and g (the FFN).
enum class Wiring {
  norm_first,  // x += f(norm(x)); x += g(norm(x))
  norm_last,   // x = norm(x + f(x)); x = norm(x + g(x))
  parallel,    // x += f(norm(x)) + g(norm(x))
};

enum class Positions { learned, sinusoidal, rotary };

// Pair i of channels turns by position * frequencies[i].
struct Frequencies {
  std::vector<float> values;
  float amplitude = 1;  // multiplies cos and sin
};

// All that tells one model from another, but for its tensors. Sizes are not padded.
struct Config {
  std::string family;
  size_t vocabulary = 0;
  size_t context = 0;
  size_t width = 0;
  size_t ffn_width = 0;
  AttentionShape attention;

  Wiring wiring = Wiring::norm_first;
  float norm_epsilon = 0;
  Activation activation = Activation::none;
  bool gated = false;
  float embedding_scale = 1;
  float logit_cap = 0;  // logits become cap * tanh(logit / cap), unless it is 0

  Positions positions = Positions::learned;
  // For rotary and sinusoidal positions. Layers with a window take the last entry, and the rest the first.
  std::vector<Frequencies> frequencies;

  size_t layers() const { return attention.layers.size(); }
  size_t query_width() const { return attention.heads * attention.head_width(); }
  size_t kv_width() const { return attention.kv_heads * attention.head_width(); }
};

// An Error that names the first size that the decoder cannot run.
void check_config(const Config& config);

}  // namespace attn_run
