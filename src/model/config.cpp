#include "attn_run/model/config.h"

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

void check_size(std::string_view name, size_t size, size_t most, size_t least = 1) {
  if (size < least || size > most)
    fail("the model's {} is {}, but must be from {} to {}", name, size, least, with_commas(most));
}

// An int8 sum over this many inputs still fits in 32 bits.
constexpr size_t widest = 1 << 17;

void check_state(const Config& config) {
  const StateShape& state = config.state;
  const auto has = [&](Mixer mixer) {
    return std::ranges::count(config.attention.layers, mixer, &AttentionShape::Layer::mixer) > 0;
  };
  if (!has(Mixer::convolution) && !has(Mixer::delta)) return;
  if (config.has(Stack::encoder)) fail("a model with an encoder cannot have layers with a state");
  check_size("number of convolution taps", state.taps, page_size, 2);
  if (!has(Mixer::delta)) return;
  check_size("linear attention's key size", state.key_size, max_head_size);
  check_size("linear attention's value size", state.value_size, max_head_size);
  check_size("linear attention's value head count", state.value_heads, widest / max_head_size);
  check_size("linear attention's key head count", state.key_heads, state.value_heads);
  if (state.value_heads % state.key_heads != 0)
    fail("the model's {} value heads cannot share {} key heads evenly", state.value_heads, state.key_heads);
}

// With the limit on the context, this keeps every angle within the range of math::sin_cos.
void check_frequencies(const std::vector<float>& values) {
  for (const float frequency : values) {
    if (!(frequency >= 0 && frequency <= 4))
      fail("one of the model's position frequencies is {}, but must be from 0 to 4", frequency);
  }
}

}  // namespace

size_t Config::mixer_inputs(size_t layer) const {
  switch (attention.layers[layer].mixer) {
    case Mixer::convolution: return 3 * padded(width);
    case Mixer::delta: return 2 * (state.key_width() + state.value_width() + padded(state.value_heads));
    default: return (gated_attention ? 2 : 1) * query_width() + 2 * kv_width();
  }
}

size_t Config::mixer_outputs(size_t layer) const {
  switch (attention.layers[layer].mixer) {
    case Mixer::convolution: return padded(width);
    case Mixer::delta: return state.value_width();
    default: return query_width();
  }
}

void check_config(const Config& config) {
  const AttentionShape& attention = config.attention;
  check_size("vocabulary size", config.vocabulary, 1 << 24);
  check_size("context length", config.context, 1 << 24, 2);
  check_size("layer count", config.layers(), max_layers);
  check_size("width", config.width, widest);
  check_size("FFN width", config.ffn_width, widest);
  check_size("head size", attention.head_size, max_head_size);
  check_size("head count", attention.heads, widest / attention.head_width());
  check_size("key-value head count", attention.kv_heads, attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    fail("the model's {} heads cannot share {} key-value heads evenly", attention.heads, attention.kv_heads);
  }
  if (!(attention.scale > 0))
    fail("the model's attention scale is {}, but must be positive", attention.scale);
  if (!(config.norm_epsilon >= 0))
    fail("the model's norm epsilon is {}, but must not be negative", config.norm_epsilon);
  check_state(config);
  check_size("number of token types", config.token_types, 256, 0);
  check_size("reach of the relative bias", config.bias_reach, 1 << 16, 0);
  if (config.head == Head::labels) check_size("number of labels", config.labels.size(), max_labels);
  if (!std::ranges::is_partitioned(attention.layers, &AttentionShape::Layer::bidirectional))
    fail("the model's encoder layers must come before its decoder layers");
  // A text enters an encoder in one step, and a relative bias has a table as long as the context.
  if (config.has(Stack::encoder) || config.bias_reach != 0)
    check_size("context length", config.context, 1 << 16);
  if (attention.narrow_heads &&
      (attention.head_size != narrow_head || attention.heads % 2 != 0 || attention.kv_heads % 2 != 0))
    fail("the model's heads are marked as narrow, but are not pairs of {} channels", narrow_head);
  const bool has_angles = config.positions == Positions::sinusoidal || config.positions == Positions::rotary;
  if (!has_angles && config.frequencies.empty()) return;
  check_size("number of frequency sets", config.frequencies.size(), 2);
  for (const Frequencies& frequencies : config.frequencies) {
    check_size("number of position frequencies", frequencies.values.size(),
               config.positions == Positions::rotary ? attention.head_size / 2 : divide_up(config.width, 2));
    if (!frequencies.long_values.empty())
      check_size("number of long frequencies", frequencies.long_values.size(), frequencies.values.size(),
                 frequencies.values.size());
    check_frequencies(frequencies.values);
    check_frequencies(frequencies.long_values);
  }
}

}  // namespace attn_run
