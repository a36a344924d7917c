#pragma once

#include "random_model.h"

namespace attn_run::test {

// Gated attention, a delta rule, gated attention again, and a convolution.
inline Weights mixed_layers() {
  Config config{
      .vocabulary = 320, .context = 140, .width = 64, .ffn_width = 64, .attention = {2, 1, 64, 0.125F}};
  config.norm_epsilon = 1e-4F;
  config.activation = Activation::relu;
  config.positions = Positions::none;
  config.gated_attention = true;
  config.state = {.taps = 3, .key_heads = 1, .value_heads = 2, .key_size = 64, .value_size = 64};
  for (const Mixer mixer : {Mixer::attention, Mixer::delta, Mixer::attention, Mixer::convolution})
    config.attention.layers.push_back({.mixer = mixer});

  RandomTensors tensors;
  tensors.add_linear("head", PanelFormat::f32, 64, config.vocabulary);
  tensors.add_norm("final_norm", 64, false);
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    const auto part = [&](std::string_view name) { return layer_tensor(layer, name); };
    for (const char* norm : {"attention_norm", "ffn_norm", "state_norm"})
      tensors.add_norm(part(norm), 64, false);
    tensors.add_floats(part("taps"), config.state.taps * (layer == 1 ? 256 : 64), -1, 1);
    tensors.add_floats(part("decay_rates"), 2, -0.5F, 0);
    tensors.add_linear(part("qkv"), PanelFormat::f32, 64, config.mixer_inputs(layer));
    tensors.add_linear(part("output"), PanelFormat::f32, config.mixer_outputs(layer), 64);
    for (const char* matrix : {"up", "down"}) tensors.add_linear(part(matrix), PanelFormat::f32, 64, 64);
  }
  return {config, tensors.store};
}

}  // namespace attn_run::test
