#include "checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/math.h"
#include "attn_run/base/utf8.h"
#include "panels.h"
#include "relative_bias.h"

namespace attn_run {
namespace {

// A checkpoint's matrix with its bias.
struct Stored {
  const Source* weight;
  std::vector<float> bias;  // empty if it has none
};

// Finds each tensor by the family's names, checks it, and says where it goes.
class Packer {
 public:
  Packer(const Architecture& architecture, Checkpoint checkpoint, const LoadOptions& options)
      : architecture_(architecture),
        config_(architecture.config),
        checkpoint_(std::make_shared<const Checkpoint>(std::move(checkpoint))),
        names_(architecture.names),
        options_(options) {}

  Weights pack() {
    add_vocabulary();
    if (config_.transform != Activation::none) add_transform();
    if (config_.token_types != 0) add_table("types", names_.types, config_.token_types);
    add_stack(config_.last_stack(), "", architecture_.logit_scale);
    if (config_.is_encoder_decoder()) {
      names_ = architecture_.source_names;
      add_stack(Stack::encoder, std::string(source_prefix), 1);
    }
    check_all_used();
    check_memory();
    fill_panels(plans_, options_.compute);
    return options_.by_layer ? with_unread_layers() : Weights(config_, store_);
  }

 private:
  Weights with_unread_layers() {
    Tensors tensors = store_.tensors();
    tensors.insert(unread_store_.tensors().begin(), unread_store_.tensors().end());
    const auto owners = std::make_shared<std::array<TensorStore, 2>>(std::array{store_, unread_store_});
    Weights weights(config_, TensorStore(std::move(tensors), owners));
    for (auto& [name, plan] : unread_plans_) {
      // The plan points into the checkpoint.
      weights.unread[name] = [plan = std::make_shared<const MatrixPlan>(std::move(plan)),
                              checkpoint = checkpoint_,
                              compute = options_.compute](std::span<std::byte> panels) {
        MatrixPlan placed = *plan;
        placed.panels = panels;
        fill_panels({&placed, 1}, compute);
      };
    }
    return weights;
  }

  // Weights that are left over mean that the config describes another model. Training adds a few that do not.
  void check_all_used() const {
    for (const auto& [name, source] : *checkpoint_) {
      if (used_.contains(&source) || !name.ends_with("weight")) continue;
      if (std::ranges::any_of(architecture_.ignored, [&, &name = name](std::string_view part) {
            return name.find(part) != name.npos;
          }))
        continue;
      if (name.starts_with("v_head.") || name.starts_with("multiple_choice_head.")) continue;
      fail("tensor {} has no place in a {} model with this config", printable(name.substr(0, 200)),
           config_.family);
    }
  }

  void check_memory() const {
    uint64_t needed = 0;
    for (const MatrixPlan& plan : plans_) needed += plan.panels.size();
    // Unread matrices are on their way to a byte per weight.
    for (const auto& [name, plan] : unread_plans_) needed += plan.panels.size() / size_of(plan.type);
    if (const uint64_t available = available_memory(); needed > available) {
      fail(
          "the weights need {} of memory, but {} is available.\nUse a smaller model, or an m.bin converted "
          "on a larger machine.",
          format_size(needed), format_size(available));
    }
  }

  // The name that a stack's embedding has in this checkpoint.
  std::string_view embedding_of(const TensorNames& names) const {
    for (const std::string_view name :
         {names.embedding, names.shared_embedding, architecture_.names.embedding,
          architecture_.source_names.embedding}) {
      if (find(name, "weight") != nullptr) return name;
    }
    return names.embedding;
  }

  void add_vocabulary() {
    const std::string_view head =
        find(names_.other_head, "weight") != nullptr ? names_.other_head : names_.head;
    const std::string_view bias_name = find(names_.head_bias, "bias") != nullptr ? names_.head_bias : head;
    const std::string_view embedding = embedding_of(names_);
    const bool has_head = find(head, "weight") != nullptr;
    const bool may_tie = architecture_.tied && config_.head == Head::tokens;
    // An encoder that was saved for its states keeps the config that it was trained with.
    if (config_.head == Head::tokens && !names_.transform.empty() &&
        find(names_.transform, "weight") == nullptr)
      config_.head = Head::none;
    if (config_.head == Head::none) {
      config_.transform = Activation::none;
      add_table("embedding", embedding, config_.vocabulary);
    } else if (may_tie &&
               (!has_head || find(embedding, "weight") == nullptr || same_values(head, embedding))) {
      add_table("head", has_head ? head : embedding, config_.vocabulary, bias_name);
    } else {
      add_table("head", head, config_.outputs(), bias_name);
      add_table("embedding", embedding, config_.vocabulary);
    }
    if (!config_.is_encoder_decoder()) return;
    const std::string_view source = embedding_of(architecture_.source_names);
    if (find(source, "weight") != nullptr && source != embedding && !same_values(source, embedding))
      add_table(std::string(source_prefix) + "embedding", source, config_.vocabulary);
  }

  void add_transform() {
    add_table("transform", names_.transform, config_.width, names_.transform);
    if (!names_.transform_norm.empty()) add_norm("transform_norm", names_.transform_norm, config_.width);
  }

  void add_stack(Stack stack, const std::string& prefix, float output_scale) {
    if (config_.positions == Positions::learned) {
      const Source& table =
          need(names_.positions, "weight", {names_.first_position + config_.context, config_.width});
      take({&table, {}}, names_.first_position, config_.context);
      finish(prefix + "positions", config_.width, false);
    }
    if (!names_.embedding_norm.empty())
      add_norm(prefix + "embedding_norm", names_.embedding_norm, config_.width);
    if (!names_.final_norm_optional || find(names_.final_norm, "weight") != nullptr)
      add_norm(prefix + "final_norm", names_.final_norm, config_.width, output_scale);
    if (config_.bias_reach != 0) {
      const Source& buckets =
          need(names_.relative_bias, "weight", {architecture_.bias_buckets, config_.attention.heads});
      const std::vector<float> table = bias_by_distance(buckets, config_.bias_reach, stack);
      add_floats(prefix + "relative_bias", table, table.size());
    }
    const Range layers = config_.layers_of(stack);
    first_layer_ = layers.begin;
    for (const size_t layer : layers.indices()) add_layer(layer);
    if (find(in_layer(layers.end, names_.down), "weight") != nullptr)
      fail("the weights have more layers than the {} that the config gives", layers.size());
  }

  Stored matrix(size_t layer, std::string_view name, size_t inputs, size_t outputs) {
    const std::string theirs = in_layer(layer, name);
    return {&need(theirs, "weight",
                  names_.inputs_first ? std::vector{inputs, outputs} : std::vector{outputs, inputs}),
            bias(theirs, outputs)};
  }

  void add_layer(size_t layer) {
    const auto norm = [&](std::string_view ours, std::string_view theirs, size_t size) {
      if (!theirs.empty()) add_norm(layer_tensor(layer, ours), in_layer(layer, theirs), size);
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
      finish_in_parts(layer_tensor(layer, "qkv"));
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
    for (size_t part = 0; part < 3; ++part) take(input, part * width, width);
    add_taps(layer, width, padded(width));
    finish(layer_tensor(layer, "qkv"), width, false);
    take(matrix(layer, names_.state.output, width, width), 0, width);
    finish(layer_tensor(layer, "output"), width, false);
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
      if (both.empty() || find(in_layer(layer, both), "weight") == nullptr)
        return std::tuple{matrix(layer, first, config_.width, outputs),
                          matrix(layer, second, config_.width, more), size_t{0}};
      const Stored fused = matrix(layer, both, config_.width, outputs + more);
      return std::tuple{fused, fused, outputs};
    };
    const auto [input, gate, first_gate] =
        pair(names.input, keys + values, names.gate, values, names.input_and_gate);
    for (size_t first = 0; first < keys; first += shape.key_size) take(input, first, shape.key_size);
    for (size_t first = 0; first < values; first += shape.value_size)
      take(input, keys + first, shape.value_size);
    add_taps(layer, keys + values, columns_.size());
    for (size_t first = 0; first < values; first += shape.value_size)
      take(gate, first_gate + first, shape.value_size);
    const auto [beta, decay, first_decay] = pair(names.beta, heads, names.decay, heads, names.beta_and_decay);
    take(beta, 0, heads);
    take(decay, first_decay, heads);
    std::ranges::copy(read_floats(need(in_layer(layer, names.decay_bias), "bias", {heads})),
                      &bias_[bias_.size() - padded(heads)]);
    finish_in_parts(layer_tensor(layer, "qkv"));

    std::vector<float> rates = read_floats(need(in_layer(layer, names.decay_rates), "", {heads}));
    for (float& rate : rates) rate = names.rates_are_logs ? static_cast<float>(-math::exp(rate)) : rate;
    add_floats(layer_tensor(layer, "decay_rates"), rates, heads);
    add_floats(layer_tensor(layer, "state_norm.weight"),
               read_floats(need(in_layer(layer, names.norm), "weight", {shape.value_size})),
               shape.value_size);
    take(matrix(layer, names.output, values, config_.width), 0, config_.width);
    finish(layer_tensor(layer, "output"), shape.value_size, false, heads);
  }

  // Each of the first `columns` of the matrix in hand gets the taps of the channel that has its number.
  void add_taps(size_t layer, size_t channels, size_t columns) {
    const std::string name = in_layer(layer, names_.state.taps);
    const size_t taps = config_.state.taps;
    const bool is_squeezed = find(name, "weight") != nullptr && find(name, "weight")->shape.size() == 2;
    const Source& source = need(
        name, "weight", is_squeezed ? std::vector{channels, taps} : std::vector<size_t>{channels, 1, taps});
    const std::span<float> table =
        store_.add<float>(layer_tensor(layer, "taps"), DType::f32, {taps * columns});
    for (size_t column = 0; column < columns; ++column) {
      if (columns_[column].source == nullptr) continue;
      const std::vector<float> own = read_floats(source, columns_[column].index);
      for (size_t tap = 0; tap < taps; ++tap) table[tap * columns + column] = own[tap];
    }
  }

  // A norm over all heads also spans their padding. Its zeros lower the mean square, which the gains make up
  // for.
  void add_head_norm(size_t layer, std::string_view ours, std::string_view theirs, size_t heads) {
    if (theirs.empty()) return;
    const size_t size = config_.attention.head_size;
    if (!names_.norms_span_heads || heads == 1)
      return add_norm(layer_tensor(layer, ours), in_layer(layer, theirs), size);
    const size_t width = config_.attention.head_width();
    const std::vector<float> gains = read_floats(need(in_layer(layer, theirs), "weight", {heads * size}));
    const float correction = std::sqrt(static_cast<float>(size) / static_cast<float>(width));
    std::vector<float> spread(heads * width);
    for (size_t i = 0; i < gains.size(); ++i) spread[i / size * width + i % size] = gains[i] * correction;
    add_floats(layer_tensor(layer, ours) + ".weight", spread, spread.size());
  }

  void add_cross_attention(size_t layer) {
    const std::array apart{names_.cross_q, names_.cross_k, names_.cross_v};
    take_heads(layer, names_.cross_qkv, apart, {0, 1});
    finish(layer_tensor(layer, "cross_q"), config_.width, names_.inputs_first);
    take_heads(layer, names_.cross_qkv, apart, {1, 3});
    finish(layer_tensor(layer, "cross_kv"), config_.width, names_.inputs_first);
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

  // Its inputs are the heads, each with its padding.
  void add_output(size_t layer, std::string_view ours, std::string_view theirs) {
    const AttentionShape& shape = config_.attention;
    const size_t inputs = shape.heads * shape.head_size;
    const size_t runs = shape.narrow_heads ? 1 : shape.heads;
    take(matrix(layer, theirs, inputs, config_.width), 0, config_.width);
    finish(layer_tensor(layer, ours), inputs / runs, names_.inputs_first, runs);
  }

  void add_ffn(size_t layer) {
    const size_t before_up = names_.gate == names_.up ? config_.ffn_width : 0;
    const Stored up = matrix(layer, names_.up, config_.width, before_up + config_.ffn_width);
    if (config_.gated) {
      const Stored gate = matrix(layer, names_.gate, config_.width, before_up + config_.ffn_width);
      constexpr size_t half = panel_width / 2;
      for (size_t first = 0; first < padded(config_.ffn_width); first += half) {
        const size_t count = std::min(half, config_.ffn_width - std::min(first, config_.ffn_width));
        take(gate, first, count, half);
        take(up, before_up + first, count, half);
      }
    } else {
      take(up, 0, config_.ffn_width);
    }
    finish(layer_tensor(layer, "up"), config_.width, names_.inputs_first);

    take(matrix(layer, names_.down, config_.ffn_width, config_.width), 0, config_.width);
    finish(layer_tensor(layer, "down"), config_.ffn_width, names_.inputs_first);
  }

  // A [rows, width] table becomes a matrix with a column per row.
  void add_table(const std::string& ours, std::string_view theirs, size_t rows,
                 std::string_view bias_name = "") {
    take({&need(theirs, "weight", {rows, config_.width}), bias(bias_name, rows)}, 0, rows);
    finish(ours, config_.width, false);
  }

  void add_norm(const std::string& ours, std::string_view theirs, size_t size, float scale = 1) {
    std::vector<float> weight = read_floats(need(theirs, "weight", {size}));
    for (float& value : weight) value = (value + (names_.norms_add_one ? 1.F : 0.F)) * scale;
    add_floats(ours + ".weight", weight, size);
    if (names_.layer_norm) add_floats(ours + ".bias", bias(theirs, size), size);
  }

  void add_floats(const std::string& name, const std::vector<float>& values, size_t size) {
    std::ranges::copy(values, store_.add<float>(name, DType::f32, {padded(size)}).begin());
  }

  // Appends `count` outputs to the matrix in hand, and pads them to `room`, or to whole panels.
  void take(const Stored& stored, size_t first, size_t count, size_t room = 0) {
    for (size_t i = 0; i < (room != 0 ? room : padded(count)); ++i) {
      columns_.push_back(i < count ? MatrixPlan::Column{stored.weight, first + i} : MatrixPlan::Column{});
      bias_.push_back(i < count && !stored.bias.empty() ? stored.bias[first + i] : 0);
    }
  }

  // The decoder pairs channel i of a rotated head with channel i + half.
  void take_head(const Stored& stored, size_t head, bool rotated) {
    const size_t size = config_.attention.head_size;
    if (!rotated || !names_.pairs_adjacent)
      return take(stored, head * size, size, config_.attention.head_width());
    for (size_t i = 0; i < size; ++i) take(stored, head * size + i % (size / 2) * 2 + i / (size / 2), 1, 1);
    if (size != config_.attention.head_width()) take(stored, 0, 0, padded(size) - size);
  }

  void finish(const std::string& name, size_t run_length, bool inputs_first, size_t runs = 1) {
    add_floats(name + ".bias", bias_, bias_.size());
    bias_.clear();
    const bool unread = options_.by_layer && name.starts_with("layers.");
    MatrixPlan& plan = unread ? unread_plans_[name] : plans_.emplace_back();
    plan = {std::exchange(columns_, {}), inputs_first, runs, run_length};
    reserve_panels(unread ? unread_store_ : store_, name, plan);
  }

  // A matrix has one format, so qkv is cut wherever the encoding of its codes changes.
  void finish_in_parts(const std::string& name) {
    const std::vector<MatrixPlan::Column> columns = std::exchange(columns_, {});
    const std::vector<float> biases = std::exchange(bias_, {});
    for (size_t first = 0, end = 0, part = 0; first < columns.size(); first = end, ++part) {
      while (end < columns.size() && columns[end].source->encoding() == columns[first].source->encoding())
        end += panel_width;
      columns_.assign(columns.data() + first, columns.data() + end);
      bias_.assign(biases.data() + first, biases.data() + end);
      finish(part == 0 ? name : fmt::format("{}_{}", name, part), config_.width, names_.inputs_first);
    }
  }

  std::string in_layer(size_t layer, std::string_view name) const {
    return fmt::format("{}{}.{}", names_.layers, layer - first_layer_, name);
  }

  const Source* find(std::string_view name, std::string_view part) const {
    if (name.empty()) return nullptr;
    auto found = checkpoint_->find(fmt::format("{}{}{}", names_.prefix, name, part));
    if (found == checkpoint_->end()) found = checkpoint_->find(fmt::format("{}{}", name, part));
    return found != checkpoint_->end() ? &found->second : nullptr;
  }

  const Source& need(std::string_view name, std::string_view part, const std::vector<size_t>& shape) {
    const Source* source = find(name, part);
    if (source == nullptr)
      fail("the weights have no tensor {}{}, which a {} model with this config needs", name, part,
           config_.family);
    if (source->shape != shape) {
      fail(
          "tensor {}{} is {}, but the config needs {}. The config and the weights are from different models.",
          name, part, format_shape(source->shape), format_shape(shape));
    }
    if (!is_float(source->type))
      fail("tensor {}{} is {}, but must be F32, F16 or BF16", name, part, name_of(source->type));
    used_.insert(source);
    return *source;
  }

  std::vector<float> bias(std::string_view name, size_t size) {
    const Source* source = find(name, "bias");
    if (source == nullptr) return {};
    const bool is_row = source->shape == std::vector<size_t>{1, size};  // as BART's for its logits
    return read_floats(need(name, "bias", is_row ? source->shape : std::vector{size}));
  }

  bool same_values(std::string_view a, std::string_view b) {
    const Source& first = need(a, "weight", {config_.vocabulary, config_.width});
    return have_same_values(first, need(b, "weight", first.shape));
  }

  const Architecture& architecture_;
  Config config_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  TensorNames names_;  // of the stack in hand
  size_t first_layer_ = 0;
  const LoadOptions& options_;
  std::set<const Source*> used_;
  TensorStore store_;
  std::vector<MatrixPlan> plans_;
  TensorStore unread_store_;  // never touched, so it costs no memory
  std::map<std::string, MatrixPlan> unread_plans_;
  std::vector<MatrixPlan::Column> columns_;  // of the matrix in hand
  std::vector<float> bias_;
};

}  // namespace

Source stored_source(const Tensor& tensor, size_t row_bytes, const std::shared_ptr<const MappedFile>& file) {
  const Bytes bytes = tensor.bytes;
  return {tensor.type, tensor.shape, [=](size_t row, float* /*scratch*/) { return &bytes[row * row_bytes]; },
          [=](Range rows) {
            file->check_unchanged();
            file->release(bytes.subspan(rows.begin * row_bytes, rows.size() * row_bytes));
          }};
}

Weights pack_weights(const Architecture& architecture, const Checkpoint& checkpoint,
                     const LoadOptions& options) {
  check_config(architecture.config);
  return Packer(architecture, checkpoint, options).pack();
}

}  // namespace attn_run
