#include "packer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/utf8.h"

namespace attn_run {

Packer::Packer(const Config& config, const TensorNames& names, Checkpoint checkpoint,
               const LoadOptions& options)
    : config_(config),
      names_(names),
      checkpoint_(std::make_shared<const Checkpoint>(std::move(checkpoint))),
      options_(options) {}

const Source* Packer::find(std::string_view name, std::string_view part) const {
  if (name.empty()) return nullptr;
  auto found = checkpoint_->find(fmt::format("{}{}{}", names_.prefix, name, part));
  if (found == checkpoint_->end()) found = checkpoint_->find(fmt::format("{}{}", name, part));
  return found != checkpoint_->end() ? &found->second : nullptr;
}

const Source& Packer::need(std::string_view name, std::string_view part, const std::vector<size_t>& shape) {
  const Source* source = find(name, part);
  if (source == nullptr)
    fail("the weights have no tensor {}{}, which a {} model with this config needs", name, part,
         config_.family);
  if (source->shape != shape) {
    fail("tensor {}{} is {}, but the config needs {}. The config and the weights are from different models.",
         name, part, format_shape(source->shape), format_shape(shape));
  }
  if (!is_float(source->type))
    fail("tensor {}{} is {}, but must be F32, F16 or BF16", name, part, name_of(source->type));
  used_.insert(source);
  return *source;
}

std::vector<float> Packer::bias(std::string_view name, size_t size) {
  const Source* source = find(name, "bias");
  if (source == nullptr) return {};
  const bool is_row = source->shape == std::vector<size_t>{1, size};  // as BART's for its logits
  return read_floats(need(name, "bias", is_row ? source->shape : std::vector{size}));
}

void Packer::add_floats(const std::string& name, const std::vector<float>& values, size_t size) {
  std::ranges::copy(values, store_.add<float>(name, DType::f32, {padded(size)}).begin());
}

void Packer::add_norm(const std::string& ours, std::string_view theirs, size_t size, float scale) {
  std::vector<float> weight = read_floats(need(theirs, "weight", {size}));
  for (float& value : weight) value = (value + (names_.norms_add_one ? 1.F : 0.F)) * scale;
  add_floats(ours + ".weight", weight, size);
  if (names_.layer_norm) add_floats(ours + ".bias", bias(theirs, size), size);
}

void Packer::add_table(const std::string& ours, std::string_view theirs, size_t rows,
                       std::string_view bias_name) {
  take({&need(theirs, "weight", {rows, config_.width}), bias(bias_name, rows)}, 0, rows);
  finish(ours, config_.width, false);
}

void Packer::take(const Stored& stored, size_t first, size_t count, size_t room) {
  for (size_t i = 0; i < (room != 0 ? room : padded(count)); ++i) {
    columns_.push_back(i < count ? MatrixPlan::Column{stored.weight, first + i} : MatrixPlan::Column{});
    bias_.push_back(i < count && !stored.bias.empty() ? stored.bias[first + i] : 0);
  }
}

void Packer::finish(const std::string& name, size_t run_length, bool inputs_first, size_t runs) {
  add_floats(name + ".bias", bias_, bias_.size());
  bias_.clear();
  const bool unread = options_.by_layer && name.starts_with("layers.");
  MatrixPlan& plan = unread ? unread_plans_[name] : plans_.emplace_back();
  plan = {std::exchange(columns_, {}), inputs_first, runs, run_length};
  reserve_panels(unread ? unread_store_ : store_, name, plan);
}

void Packer::finish_in_parts(const std::string& name) {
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

Weights Packer::weights(std::span<const std::string_view> ignored) {
  check_all_used(ignored);
  check_memory();
  fill_panels(plans_, options_.compute);
  return options_.by_layer ? with_unread_layers() : Weights(config_, store_);
}

// Weights that are left over mean that the config describes another model. Training adds a few that do not.
void Packer::check_all_used(std::span<const std::string_view> ignored) const {
  for (const auto& [name, source] : *checkpoint_) {
    if (used_.contains(&source) || !name.ends_with("weight")) continue;
    if (std::ranges::any_of(
            ignored, [&, &name = name](std::string_view part) { return name.find(part) != name.npos; }))
      continue;
    if (name.starts_with("v_head.") || name.starts_with("multiple_choice_head.")) continue;
    fail("tensor {} has no place in a {} model with this config", printable(name.substr(0, 200)),
         config_.family);
  }
}

void Packer::check_memory() const {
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

Weights Packer::with_unread_layers() {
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

}  // namespace attn_run
