#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "attn_run/attention/attention.h"

namespace attn_run {

inline constexpr size_t max_layers = 1024;
inline constexpr size_t max_labels = 1 << 16;

// Where a layer's norms stand, for its two branches f (attention) and g (the FFN).
enum class Wiring {
  norm_first,  // x += f(norm(x)); x += g(norm(x))
  norm_last,   // x = norm(x + f(x)); x = norm(x + g(x))
  parallel,    // x += f(norm(x)) + g(norm(x))
};

enum class Positions { learned, sinusoidal, rotary, none };

// A model is one of these or both. Its layers are numbered through, the encoder's first.
enum class Stack { encoder, decoder };

// What a model's logits stand for.
enum class Head {
  tokens,  // the next token or, in an encoder, the masked one
  labels,  // a class of the text, at an encoder's first row or a decoder's last
  none,    // it gives only states, to be pooled
};

// Pair i of channels turns by position * frequencies[i].
struct Frequencies {
  std::vector<float> values;
  float amplitude = 1;  // multiplies cos and sin
  // With longrope, a sequence of more than `short_length` tokens takes these in all of its rows.
  std::vector<float> long_values = {};
  size_t short_length = 0;
};

// The sizes of the layers with a state. A convolution has only `taps`, and is as wide as the model.
struct StateShape {
  size_t taps = 0;
  size_t key_heads = 0;
  size_t value_heads = 0;
  size_t key_size = 0;
  size_t value_size = 0;
  bool interleaved = false;  // the value heads of a key head lie key_heads apart, and not side by side

  size_t key_width() const { return key_heads * padded(key_size); }
  size_t value_width() const { return value_heads * padded(value_size); }
};

// All that tells one model from another, but for its tensors. Sizes are not padded.
struct Config {
  std::string family;
  size_t vocabulary = 0;
  size_t context = 0;
  size_t width = 0;
  size_t ffn_width = 0;
  AttentionShape attention;
  bool gated_attention = false;  // z is multiplied by the sigmoid of more columns of qkv
  StateShape state;

  Wiring wiring = Wiring::norm_first;
  float norm_epsilon = 0;
  Activation activation = Activation::none;
  bool gated = false;
  float embedding_scale = 1;
  float branch_scale = 1;  // multiplies what attention and the FFN add to the residual stream
  float logit_cap = 0;     // logits become cap * tanh(logit / cap), unless it is 0

  Positions positions = Positions::learned;
  // For rotary and sinusoidal positions. Layers with a window take the last entry, and the rest the first.
  std::vector<Frequencies> frequencies;
  // RoBERTa counts learned positions from 1, and passes over this token, which takes position 0.
  size_t padding_token = SIZE_MAX;

  size_t token_types = 0;
  size_t bias_reach = 0;  // if scores have a relative bias: the distance past which it stays the same

  Head head = Head::tokens;
  Activation transform = Activation::none;  // of a dense layer before the head, if there is one
  std::vector<std::string> labels;

  size_t layers() const { return attention.layers.size(); }
  size_t encoder_layers() const {
    return std::ranges::partition_point(attention.layers, &AttentionShape::Layer::bidirectional) -
           attention.layers.begin();
  }
  Range layers_of(Stack stack) const {
    return stack == Stack::encoder ? Range{0, encoder_layers()} : Range{encoder_layers(), layers()};
  }
  bool has(Stack stack) const { return layers_of(stack).size() > 0; }
  bool is_encoder_decoder() const { return has(Stack::encoder) && has(Stack::decoder); }
  Stack last_stack() const { return has(Stack::decoder) ? Stack::decoder : Stack::encoder; }

  bool skips_padding() const { return padding_token != SIZE_MAX; }
  size_t learned_positions() const { return context + (skips_padding() ? 1 : 0); }

  // Sequences of up to this many tokens are not long; see Row::is_long.
  size_t short_length() const {
    return frequencies.empty() || frequencies[0].long_values.empty() ? SIZE_MAX : frequencies[0].short_length;
  }

  // The columns of the logits.
  size_t outputs() const { return head == Head::tokens ? vocabulary : labels.size(); }
  size_t query_width() const { return attention.heads * attention.head_width(); }
  size_t kv_width() const { return attention.kv_heads * attention.head_width(); }

  bool has_state() const { return state.taps != 0; }
  // The columns that a layer's first projection gives, and that its output projection takes.
  size_t mixer_inputs(size_t layer) const;
  size_t mixer_outputs(size_t layer) const;
};

// An Error that names the first size that the decoder cannot run.
void check_config(const Config& config);

}  // namespace attn_run
