#include "state_settings.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "family_settings.h"

namespace attn_run {
namespace {

// By layer_types, which calls `mixer` by `name`, if the config has it, and else by the family's rule. Returns
// whether any layer has that mixer.
bool set_mixers(const JsonObject& settings, Config& config, Mixer mixer, std::string_view name,
                const std::function<bool(size_t)>& attends) {
  const auto types = read_layer_types(settings, config, name);
  bool has_any = false;
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    if (types ? (*types)[layer] != name : attends(layer)) continue;
    config.attention.layers[layer].mixer = mixer;
    has_any = true;
  }
  return has_any;
}

// The config's width is that of an FFN without a gate. Two thirds of it make as many weights.
size_t lfm2_ffn_width(const JsonObject& settings) {
  const auto given = settings.get("block_ff_dim", settings.get<size_t>("intermediate_size", 12288));
  if (!settings.get("block_auto_adjust_ff_dim", true)) return given;
  const size_t width = 2 * given / 3;
  constexpr std::string_view key = "block_ffn_dim_multiplier";
  if (settings.mentions(key) && settings.raw(key) == nullptr) return width;
  const double scaled = settings.get(key, 1.0) * static_cast<double>(width);
  if (!(scaled >= 1 && scaled <= 1e9)) fail("the model's FFN width comes to {}, which cannot be run", scaled);
  return round_up(static_cast<size_t>(scaled),
                  std::max<size_t>(settings.get<size_t>("block_multiple_of", 256), 1));
}

}  // namespace

void configure_lfm2(const JsonObject& settings, Config& config) {
  settings.allow_only("conv_bias", false);
  // Its makers' embedding models have this model_type, but look ahead.
  if (class_name(settings).find("Bidirectional") != std::string::npos)
    settings.refuse("architectures", "the causal LFM2");
  config.vocabulary = settings.get<size_t>("vocab_size", 65536);
  config.context = settings.get<size_t>("max_position_embeddings", 128000);
  config.width = settings.get<size_t>("hidden_size", 2560);
  config.ffn_width = lfm2_ffn_width(settings);
  config.norm_epsilon = static_cast<float>(settings.get("norm_eps", 1e-5));
  config.activation = Activation::silu;
  config.gated = true;
  set_attention(config, settings.get<size_t>("num_hidden_layers", 32),
                settings.get<size_t>("num_attention_heads", 32),
                settings.get<size_t>("num_key_value_heads", 8), settings.get<size_t>("head_dim", 0));
  refuse_partial_rope(settings);
  Rope rope = read_rope(settings, "rope_theta");
  rope.base = settings.get("rope_theta", 1e6);
  add_rope(config, rope);

  const auto attending = settings.find<std::vector<size_t>>("full_attn_idxs");
  const auto attends = [&](size_t layer) { return !attending || std::ranges::count(*attending, layer) > 0; };
  if (set_mixers(settings, config, Mixer::convolution, "conv", attends))
    config.state.taps = settings.get<size_t>("conv_L_cache", 3);
}

// Its rope has three sections, for time, height and width (M-RoPE). In a text all three have one position.
void configure_qwen3_5(const JsonObject& settings, Config& config) {
  read_gated_sizes(settings, config, 256);
  config.attention.kv_heads = settings.get<size_t>("num_key_value_heads", 4);
  config.activation = read_activation(settings, "hidden_act", "silu");
  if (config.activation != Activation::silu) settings.refuse("hidden_act", "silu in this family");
  settings.allow_only("attn_output_gate", true);
  config.gated_attention = true;
  add_rope(
      config, read_rope(settings, "rope_theta"),
      rotary_channels(settings, config.attention.head_size, settings.get("partial_rotary_factor", 0.25)));

  const size_t period = std::max<size_t>(settings.get<size_t>("full_attention_interval", 4), 1);
  const auto attends = [&](size_t layer) { return (layer + 1) % period == 0; };
  if (!set_mixers(settings, config, Mixer::delta, "linear_attention", attends)) return;
  config.state = {.taps = settings.get<size_t>("linear_conv_kernel_dim", 4),
                  .key_heads = settings.get<size_t>("linear_num_key_heads", 16),
                  .value_heads = settings.get<size_t>("linear_num_value_heads", 32),
                  .key_size = settings.get<size_t>("linear_key_head_dim", 128),
                  .value_size = settings.get<size_t>("linear_value_head_dim", 128)};
}

}  // namespace attn_run
