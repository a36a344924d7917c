#include "attn_run/model/tensor_store.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

// How a tensor of panels is labelled. Floats need no name beside their type.
struct PanelLabel {
  DType type;
  std::string_view format;
};

PanelLabel label_of(PanelFormat format) {
  constexpr std::array<PanelLabel, 5> labels{
      {{DType::f32}, {DType::f16}, {DType::bf16}, {DType::i8, "q8"}, {DType::u8, "q4"}}};
  return is_coded(format) ? PanelLabel{DType::u8, coded_panel(format).layout.name}
                          : labels[static_cast<size_t>(format)];
}

PanelFormat format_of(const std::string& name, const Tensor& tensor) {
  for (size_t i = 0; i < static_cast<size_t>(coded_format(code_layouts.size())); ++i) {
    const PanelLabel label = label_of(static_cast<PanelFormat>(i));
    if (label.format == tensor.format && (!label.format.empty() || label.type == tensor.type))
      return static_cast<PanelFormat>(i);
  }
  fail("tensor {} is {} in the format '{}', so it was made by a newer attn-run. Upgrade attn-run.", name,
       name_of(tensor.type), tensor.format);
}

std::vector<size_t> panel_shape(PanelFormat format, size_t inputs, size_t outputs) {
  const size_t panels = outputs / panel_width;
  if (format == PanelFormat::q8) return {panels, inputs / 4, panel_width, 4};
  if (format == PanelFormat::q4) return {panels, inputs / group_inputs, panel_bytes(format, group_inputs)};
  if (is_coded(format)) {
    const CodedPanel coded = coded_panel(format);
    if (inputs % coded.layout.block != 0)
      fail("{} inputs are not whole blocks of {}", inputs, coded.layout.name);
    return {panels, inputs / coded.layout.block, coded.block_bytes()};
  }
  return {panels, inputs, panel_width};
}

}  // namespace

std::span<std::byte> TensorStore::allocate(const std::string& name, DType type, std::vector<size_t> shape) {
  const size_t size = std::accumulate(shape.begin(), shape.end(), size_of(type), std::multiplies<>());
  if (!arena_ || arena_->used + size > arena_->memory.as().size()) {
    arena_ = std::make_shared<Arena>(Arena{Buffer(std::max(size, size_t{128} << 20), Buffer::Pages::huge)});
    owners_.push_back(arena_);
  }
  const std::span<std::byte> bytes = arena_->memory.as().subspan(arena_->used, size);
  arena_->used += round_up(size, 64);
  tensors_[name] = {type, std::move(shape), bytes};
  return bytes;
}

std::span<std::byte> TensorStore::add_panels(const std::string& name, PanelFormat format, size_t inputs,
                                             size_t outputs) {
  const PanelLabel label = label_of(format);
  const std::span<std::byte> panels =
      allocate(name + ".panels", label.type, panel_shape(format, inputs, outputs));
  tensors_[name + ".panels"].format = label.format;
  return panels;
}

const std::byte* TensorStore::checked(const std::string& name, DType type,
                                      const std::vector<size_t>& shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("tensor {} is missing", name);
  const Tensor& tensor = found->second;
  if (tensor.type != type || tensor.shape != shape) {
    fail("tensor {} is {} {}, but the model's sizes need {} {}", name, name_of(tensor.type),
         format_shape(tensor.shape), name_of(type), format_shape(shape));
  }
  if (reinterpret_cast<uintptr_t>(tensor.bytes.data()) % 64 != 0)
    fail("tensor {} is not aligned to 64 bytes", name);
  return tensor.bytes.data();
}

const float* TensorStore::floats(const std::string& name, size_t count) const {
  return reinterpret_cast<const float*>(checked(name, DType::f32, {count}));
}

Linear TensorStore::linear(const std::string& name, size_t inputs, size_t outputs) const {
  const auto panels = tensors_.find(name + ".panels");
  const PanelFormat format =
      panels != tensors_.end() ? format_of(panels->first, panels->second) : PanelFormat::f32;
  Linear linear{format, padded(inputs), padded(outputs)};
  linear.panels =
      checked(name + ".panels", label_of(format).type, panel_shape(format, linear.inputs, linear.outputs));
  linear.bias = floats(name + ".bias", linear.outputs);
  if (is_rotated(linear.format)) {
    linear.gains = floats(name + ".gains", linear.inputs);
    linear.shifts = floats(name + ".shifts", linear.inputs);
    linear.scales = floats(name + ".scales", linear.outputs);
    linear.sums = reinterpret_cast<const int32_t*>(checked(name + ".sums", DType::i32, {linear.outputs}));
  }
  return linear;
}

}  // namespace attn_run
