// Each family cuts and orders a layer's matrices in its own way. The decoder wants one way: all that reads
// one input as one matrix, each head padded, and the FFN's gate beside what it gates.
#include "layer_parts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {
namespace {

class LayerParts {
 public:
  LayerParts(Packer& packer, const Config& config, const TensorNames& names, size_t first_layer)
      : packer_(packer), config_(config), names_(names), first_layer_(first_layer) {}

  void add_all(Range layers) {
    for (const size_t layer : layers.indices()) add_layer(layer);
    if (packer_.find(in_layer(layers.end, names_.down), "weight") != nullptr)
      fail("the weights have more layers than the {} that the config gives", layers.size());
  }

 private:
  void add_layer(size_t layer) {
    const auto norm = [&](std::string_view ours, std::string_view theirs, size_t size) {
      if (!theirs.empty()) packer_.add_norm(layer_tensor(layer, ours), in_layer(layer, theirs), size);
    };
    norm("attention_norm", names_.attention_norm, config_.width);
    norm("attention_output_norm", names_.attention_output_norm, config_.width);
    norm("cross_norm", names_.cross_norm, config_.width);
    norm("ffn_norm", names_.ffn_norm, config_.width);
    norm("ffn_output_norm", names_.ffn_output_norm, config_.width);

    const Mixer mixer = config_.attention.layers[layer].mixer;
    if (mixer == Mixer::attention) {
      add_head_norm(layer, "q_norm", names_.q_norm, config_.attention.heads);
      add_head_norm(layer, "k_norm", names_.k_norm, config_.attention.kv_heads);
      take_heads(layer, names_.qkv, {names_.q, names_.k, names_.v}, {0, config_.gated_attention ? 4U : 3U});
      packer_.finish_in_parts(layer_tensor(layer, "qkv"));
      add_output(layer, "output", names_.output);
    }
    if (mixer == Mixer::convolution) add_convolution(layer);
    if (mixer == Mixer::delta) add_delta_rule(layer);
    if (!names_.cross_output.empty()) add_cross_attention(layer);
    add_ffn(layer);
  }

  void add_convolution(size_t layer) {
    const size_t width = config_.width;
    const Stored input = matrix(layer, names_.state.input, width, 3 * width);
    for (size_t part = 0; part < 3; ++part) packer_.take(input, part * width, width);
    add_taps(layer, width, padded(width));
    packer_.finish(layer_tensor(layer, "qkv"), width, false);
    packer_.take(matrix(layer, names_.state.output, width, width), 0, width);
    packer_.finish(layer_tensor(layer, "output"), width, false);
  }

  void add_delta_rule(size_t layer) {
    const StateShape& shape = config_.state;
    const StateNames& names = names_.state;
    const size_t heads = shape.value_heads;
    const size_t keys = 2 * shape.key_heads * shape.key_size;
    const size_t values = heads * shape.value_size;
    // Two matrices with so many outputs, and where the second's start.
    const auto pair = [&](std::string_view first, size_t outputs, std::string_view second, size_t more,
                          std::string_view both) {
      if (both.empty() || packer_.find(in_layer(layer, both), "weight") == nullptr)
        return std::tuple{matrix(layer, first, config_.width, outputs),
                          matrix(layer, second, config_.width, more), size_t{0}};
      const Stored fused = matrix(layer, both, config_.width, outputs + more);
      return std::tuple{fused, fused, outputs};
    };
    const auto [input, gate, first_gate] =
        pair(names.input, keys + values, names.gate, values, names.input_and_gate);
    for (size_t first = 0; first < keys; first += shape.key_size) packer_.take(input, first, shape.key_size);
    for (size_t first = 0; first < values; first += shape.value_size)
      packer_.take(input, keys + first, shape.value_size);
    add_taps(layer, keys + values, packer_.in_hand().size());
    for (size_t first = 0; first < values; first += shape.value_size)
      packer_.take(gate, first_gate + first, shape.value_size);
    const auto [beta, decay, first_decay] = pair(names.beta, heads, names.decay, heads, names.beta_and_decay);
    packer_.take(beta, 0, heads);
    const Source& decay_bias = packer_.need(in_layer(layer, names.decay_bias), "bias", {heads});
    Stored biased{decay.weight, std::vector<float>(first_decay + heads)};
    std::ranges::copy(read_floats(decay_bias), &biased.bias[first_decay]);
    packer_.take(biased, first_decay, heads);
    packer_.finish_in_parts(layer_tensor(layer, "qkv"));

    std::vector<float> rates = read_floats(packer_.need(in_layer(layer, names.decay_rates), "", {heads}));
    for (float& rate : rates) rate = names.rates_are_logs ? static_cast<float>(-math::exp(rate)) : rate;
    packer_.add_floats(layer_tensor(layer, "decay_rates"), rates, heads);
    packer_.add_floats(layer_tensor(layer, "state_norm.weight"),
                       read_floats(packer_.need(in_layer(layer, names.norm), "weight", {shape.value_size})),
                       shape.value_size);
    packer_.take(matrix(layer, names.output, values, config_.width), 0, config_.width);
    packer_.finish(layer_tensor(layer, "output"), shape.value_size, false, heads);
  }

  // Each of the first `columns` of the matrix in hand gets the taps of the channel that has its number.
  void add_taps(size_t layer, size_t channels, size_t columns) {
    const std::string name = in_layer(layer, names_.state.taps);
    const size_t taps = config_.state.taps;
    const bool is_squeezed =
        packer_.find(name, "weight") != nullptr && packer_.find(name, "weight")->shape.size() == 2;
    const Source& source = packer_.need(
        name, "weight", is_squeezed ? std::vector{channels, taps} : std::vector<size_t>{channels, 1, taps});
    std::vector<float> table(taps * columns);
    for (size_t column = 0; column < columns; ++column) {
      if (packer_.in_hand()[column].source == nullptr) continue;
      const std::vector<float> own = read_floats(source, packer_.in_hand()[column].index);
      for (size_t tap = 0; tap < taps; ++tap) table[tap * columns + column] = own[tap];
    }
    packer_.add_floats(layer_tensor(layer, "taps"), table, table.size());
  }

  // A norm over all heads also spans their padding. Its zeros lower the mean square, which the gains make up
  // for.
  void add_head_norm(size_t layer, std::string_view ours, std::string_view theirs, size_t heads) {
    if (theirs.empty()) return;
    const size_t size = config_.attention.head_size;
    if (!names_.norms_span_heads || heads == 1)
      return packer_.add_norm(layer_tensor(layer, ours), in_layer(layer, theirs), size);
    const size_t width = config_.attention.head_width();
    const std::vector<float> gains =
        read_floats(packer_.need(in_layer(layer, theirs), "weight", {heads * size}));
    const float correction = std::sqrt(static_cast<float>(size) / static_cast<float>(width));
    std::vector<float> spread(heads * width);
    for (size_t i = 0; i < gains.size(); ++i) spread[i / size * width + i % size] = gains[i] * correction;
    packer_.add_floats(layer_tensor(layer, ours) + ".weight", spread, spread.size());
  }

  void add_cross_attention(size_t layer) {
    const std::array apart{names_.cross_q, names_.cross_k, names_.cross_v};
    take_heads(layer, names_.cross_qkv, apart, {0, 1});
    packer_.finish(layer_tensor(layer, "cross_q"), config_.width, names_.inputs_first);
    take_heads(layer, names_.cross_qkv, apart, {1, 3});
    packer_.finish(layer_tensor(layer, "cross_kv"), config_.width, names_.inputs_first);
    add_output(layer, "cross_output", names_.cross_output);
  }

  // Takes the heads of some of q, k, v and the gate: from the matrix `fused` if there is one. A head's gate
  // follows its q.
  void take_heads(size_t layer, std::string_view fused, const std::array<std::string_view, 3>& apart,
                  Range parts) {
    const AttentionShape& shape = config_.attention;
    const size_t q_step = config_.gated_attention ? 2 : 1;
    const std::array<size_t, 4> starts{0, q_step * shape.heads, q_step * shape.heads + shape.kv_heads,
                                       q_step * shape.heads + 2 * shape.kv_heads};
    for (const size_t part : parts.indices()) {
      const size_t home = part % 3;
      const size_t stored_heads = fused.empty() ? starts[home + 1] - starts[home] : starts[3];
      const Stored stored =
          matrix(layer, fused.empty() ? apart[home] : fused, config_.width, stored_heads * shape.head_size);
      const size_t first = (fused.empty() ? 0 : starts[home]) + part / 3;
      for (size_t head = 0; head < (home == 0 ? shape.heads : shape.kv_heads); ++head)
        take_head(stored, names_.qkv_by_head ? 3 * head + part : first + head * (home == 0 ? q_step : 1),
                  part < 2);
    }
  }

  // The decoder pairs channel i of a rotated head with channel i + half.
  void take_head(const Stored& stored, size_t head, bool rotated) {
    const size_t size = config_.attention.head_size;
    if (!rotated || !names_.pairs_adjacent)
      return packer_.take(stored, head * size, size, config_.attention.head_width());
    for (size_t i = 0; i < size; ++i)
      packer_.take(stored, head * size + i % (size / 2) * 2 + i / (size / 2), 1, 1);
    if (size != config_.attention.head_width()) packer_.take(stored, 0, 0, padded(size) - size);
  }

  // Its inputs are the heads, each with its padding.
  void add_output(size_t layer, std::string_view ours, std::string_view theirs) {
    const AttentionShape& shape = config_.attention;
    const size_t inputs = shape.heads * shape.head_size;
    const size_t runs = shape.narrow_heads ? 1 : shape.heads;
    packer_.take(matrix(layer, theirs, inputs, config_.width), 0, config_.width);
    packer_.finish(layer_tensor(layer, ours), inputs / runs, names_.inputs_first, runs);
  }

  void add_ffn(size_t layer) {
    const size_t before_up = names_.gate == names_.up ? config_.ffn_width : 0;
    const Stored up = matrix(layer, names_.up, config_.width, before_up + config_.ffn_width);
    if (config_.gated) {
      const Stored gate = matrix(layer, names_.gate, config_.width, before_up + config_.ffn_width);
      constexpr size_t half = panel_width / 2;
      for (size_t first = 0; first < padded(config_.ffn_width); first += half) {
        const size_t count = std::min(half, config_.ffn_width - std::min(first, config_.ffn_width));
        packer_.take(gate, first, count, half);
        packer_.take(up, before_up + first, count, half);
      }
    } else {
      packer_.take(up, 0, config_.ffn_width);
    }
    packer_.finish(layer_tensor(layer, "up"), config_.width, names_.inputs_first);

    packer_.take(matrix(layer, names_.down, config_.ffn_width, config_.width), 0, config_.width);
    packer_.finish(layer_tensor(layer, "down"), config_.ffn_width, names_.inputs_first);
  }

  Stored matrix(size_t layer, std::string_view name, size_t inputs, size_t outputs) {
    const std::string theirs = in_layer(layer, name);
    return {&packer_.need(theirs, "weight",
                          names_.inputs_first ? std::vector{inputs, outputs} : std::vector{outputs, inputs}),
            packer_.bias(theirs, outputs)};
  }

  std::string in_layer(size_t layer, std::string_view name) const {
    return fmt::format("{}{}.{}", names_.layers, layer - first_layer_, name);
  }

  Packer& packer_;
  const Config& config_;
  const TensorNames& names_;
  size_t first_layer_;
};

}  // namespace

void add_layers(Packer& packer, const Config& config, const TensorNames& names, Range layers) {
  LayerParts(packer, config, names, layers.begin).add_all(layers);
}

}  // namespace attn_run
