// Seeded models, made straight in the packed form. They are the same bytes on every machine.
#pragma once

#include <bit>
#include <cmath>
#include <random>

#include "attn_run/model/weights.h"

namespace attn_run::test {

class RandomTensors {
 public:
  TensorStore store;

  float uniform(float low, float high) {
    return low + (high - low) * static_cast<float>(bits_() >> 8) * 0x1p-24F;
  }

  // Padded with zeros.
  std::span<float> add_floats(const std::string& name, size_t size, float low, float high) {
    const std::span<float> values = store.add<float>(name, DType::f32, {padded(size)});
    for (float& value : values.first(size)) value = uniform(low, high);
    return values;
  }

  void add_norm(const std::string& name, size_t size, bool bias) {
    add_floats(name + ".weight", size, 0.75F, 1.5F);
    if (bias) add_floats(name + ".bias", size, -0.25F, 0.25F);
  }

  // Inputs of deviation 1 give outputs of about that. Outputs come in `runs` of `run_length`, each padded.
  void add_linear(const std::string& name, PanelFormat format, size_t inputs, size_t run_length,
                  size_t runs = 1) {
    const size_t outputs = runs * padded(run_length);
    const auto is_padding = [&](size_t column) { return column % padded(run_length) >= run_length; };
    const std::span<std::byte> panels = store.add_panels(name, format, padded(inputs), outputs);
    const std::span<float> bias = add_floats(name + ".bias", outputs, -0.25F, 0.25F);
    for (size_t column = 0; column < outputs; ++column) bias[column] *= is_padding(column) ? 0 : 1;
    const float reach = 2 / std::sqrt(static_cast<float>(inputs));
    const size_t panel_size = panel_bytes(format, padded(inputs));
    const auto panel_of = [&](size_t column) { return &panels[column / panel_width * panel_size]; };

    if (is_coded(format)) return fill_codes(coded_panel(format), panels);
    if (!is_quantized(format)) {
      for (size_t column = 0; column < outputs; ++column) {
        for (size_t input = 0; input < inputs && !is_padding(column); ++input)
          put(format, uniform(-reach, reach), panel_of(column), input * panel_width + column % panel_width);
      }
      return;
    }
    add_floats(name + ".gains", inputs, 0.5F, 1.5F);
    add_floats(name + ".shifts", inputs, -0.25F, 0.25F);
    const std::span<float> scales = add_floats(name + ".scales", outputs, reach / 1024, reach / 768);
    const std::span<int32_t> sums = store.add<int32_t>(name + ".sums", DType::i32, {outputs});
    for (size_t column = 0; column < outputs; ++column) {
      if (is_padding(column)) scales[column] = 0;
      auto* panel = reinterpret_cast<uint8_t*>(panel_of(column));
      sums[column] = format == PanelFormat::q8 ? fill_q8(panel, column % panel_width, padded(inputs))
                                               : fill_q4(panel, column % panel_width, padded(inputs));
    }
  }

 private:
  // Rounds towards zero.
  static void put(PanelFormat format, float value, std::byte* panel, size_t index) {
    if (format == PanelFormat::f32) {
      reinterpret_cast<float*>(panel)[index] = value;
      return;
    }
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t f16 = (bits >> 16 & 0x8000) | std::bit_cast<uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
    reinterpret_cast<uint16_t*>(panel)[index] = format == PanelFormat::f16 ? f16 : bits >> 16;
  }

  // Any bytes are codes and multiples. Units are between 2^-9 and 2^-8, of either sign.
  void fill_codes(const CodedPanel& coded, std::span<std::byte> panels) {
    for (size_t at = 0; at < panels.size(); at += 2) {
      const bool is_unit = at % coded.block_bytes() < coded.unit_bytes();
      reinterpret_cast<uint16_t&>(panels[at]) = is_unit ? (bits_() & 0x83FF) | 0x1800 : bits_();
    }
  }

  // Both return the sum of the column's weights.
  int32_t fill_q8(uint8_t* panel, size_t lane, size_t inputs) {
    int32_t sum = 0;
    for (size_t input = 0; input < inputs; ++input) {
      const int weight = static_cast<int>(bits_() % 255) - 127;
      panel[(input / 4 * panel_width + lane) * 4 + input % 4] = weight;
      sum += weight;
    }
    return sum;
  }

  int32_t fill_q4(uint8_t* panel, size_t lane, size_t inputs) {
    int32_t sum = 0;
    for (size_t first = 0; first < inputs; first += group_inputs) {
      uint8_t* group = panel + panel_bytes(PanelFormat::q4, first);
      uint8_t& grid = group[lane];
      do {
        grid = bits_();
      } while (q4_value(0, grid) < -127 || q4_value(15, grid) > 127);
      for (size_t i = 0; i < group_inputs / 2; ++i) {
        const uint8_t codes = group[panel_width + (i / 4 * panel_width + lane) * 4 + i % 4] = bits_();
        sum += q4_value(codes & 15, grid) + q4_value(codes >> 4, grid);
      }
    }
    return sum;
  }

  std::mt19937 bits_{2017};
};

struct RandomModel {
  const char* name;
  PanelFormat format;
  Wiring wiring;
  Positions positions;
  Activation activation;
  bool gated = false;   // and RMSNorm, and shared keys
  bool extras = false;  // Gemma's: more norms, a window with its own frequencies, capped logits
  bool narrow = false;  // two heads of 32 in a panel

  static constexpr size_t vocabulary = 101;
  static constexpr size_t length = 140;  // three pages

  Config config() const {
    // The FFN is wide enough for a panel to take several slices.
    Config config{.vocabulary = vocabulary,
                  .context = length,
                  .width = 70,
                  .ffn_width = is_quantized(format) ? 600U : 300U,
                  .attention = {3, gated ? 1U : 3U, extras ? 80U : 20U, 0.2F},
                  .wiring = wiring,
                  .norm_epsilon = 1e-4F,
                  .activation = activation,
                  .gated = gated,
                  .embedding_scale = 5,
                  .logit_cap = extras ? 4.F : 0.F,
                  .positions = positions};
    if (narrow)
      config.attention = {.heads = 2, .kv_heads = 2, .head_size = 32, .scale = 0.2F, .narrow_heads = true};
    config.attention.layers = {{extras ? 21U : 0U, is_quantized(format)}, {0, is_quantized(format)}};
    const size_t pairs = positions == Positions::sinusoidal ? config.width / 2 : 9;
    for (const float ratio : {0.6F, 0.8F}) {
      if (positions == Positions::learned || (!extras && !config.frequencies.empty())) break;
      Frequencies& set = config.frequencies.emplace_back(Frequencies{{1}, extras ? 1.125F : 1});
      while (set.values.size() < pairs) set.values.push_back(set.values.back() * ratio);
    }
    return config;
  }

  Weights weights() const {
    const Config shape = config();
    const AttentionShape& attention = shape.attention;
    RandomTensors tensors;
    tensors.add_linear("head", format, shape.width, vocabulary);
    if (positions == Positions::learned) tensors.add_linear("positions", format, shape.width, length);
    if (wiring != Wiring::norm_last) tensors.add_norm("final_norm", shape.width, !gated);
    for (size_t layer = 0; layer < shape.layers(); ++layer) {
      const auto part = [&](std::string_view suffix) { return layer_tensor(layer, suffix); };
      for (const char* norm : {"attention_norm", "ffn_norm"})
        tensors.add_norm(part(norm), shape.width, !gated);
      if (extras) {
        for (const char* norm : {"q_norm", "k_norm"})
          tensors.add_norm(part(norm), attention.head_size, false);
        for (const char* norm : {"attention_output_norm", "ffn_output_norm"})
          tensors.add_norm(part(norm), shape.width, false);
      }
      const size_t together = narrow ? 2 : 1;
      tensors.add_linear(part("qkv"), format, shape.width, together * attention.head_size,
                         (attention.heads + 2 * attention.kv_heads) / together);
      tensors.add_linear(part("output"), format, shape.query_width(), shape.width);
      tensors.add_linear(part("up"), format, shape.width,
                         gated ? 2 * padded(shape.ffn_width) : shape.ffn_width);
      tensors.add_linear(part("down"), format, shape.ffn_width, shape.width);
    }
    return {shape, tensors.store};
  }
};

// Between them: every kind of panel, cache, wiring, position and activation.
inline constexpr RandomModel random_models[] = {
    {"f32", PanelFormat::f32, Wiring::norm_first, Positions::learned, Activation::gelu_tanh},
    {"f32, norm last", PanelFormat::f32, Wiring::norm_last, Positions::sinusoidal, Activation::relu},
    {"f16", PanelFormat::f16, Wiring::parallel, Positions::rotary, Activation::gelu_erf},
    {"bf16", PanelFormat::bf16, Wiring::norm_first, Positions::rotary, Activation::silu, true, true},
    {"q8", PanelFormat::q8, Wiring::norm_first, Positions::rotary, Activation::silu, true},
    {"q4", PanelFormat::q4, Wiring::norm_first, Positions::rotary, Activation::gelu_tanh, true, true},
};

inline constexpr RandomModel narrow_model{"q8, narrow heads",
                                          PanelFormat::q8,
                                          Wiring::norm_first,
                                          Positions::rotary,
                                          Activation::silu,
                                          false,
                                          false,
                                          true};

inline std::vector<TokenId> random_tokens(size_t count, uint32_t seed = 1) {
  std::mt19937 bits(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = bits() % RandomModel::vocabulary;
  return tokens;
}

}  // namespace attn_run::test
