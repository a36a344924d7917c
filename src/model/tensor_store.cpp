#include "attn_run/model/tensor_store.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

// The type of a panel tensor, in the order of PanelFormat.
constexpr std::array panel_types{DType::f32, DType::f16, DType::bf16, DType::i8, DType::u8};

std::vector<size_t> panel_shape(PanelFormat format, size_t inputs, size_t outputs) {
  const size_t panels = outputs / panel_width;
  if (format == PanelFormat::q8) return {panels, inputs / 4, panel_width, 4};
  if (format == PanelFormat::q4) return {panels, inputs / q4_group, panel_bytes(format, q4_group)};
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
  return allocate(name + ".panels", panel_types[static_cast<size_t>(format)],
                  panel_shape(format, inputs, outputs));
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
  size_t kind = 0;
  for (size_t i = 0; panels != tensors_.end() && i < panel_types.size(); ++i) {
    if (panels->second.type == panel_types[i]) kind = i;
  }
  Linear linear{static_cast<PanelFormat>(kind), padded(inputs), padded(outputs)};
  linear.panels =
      checked(name + ".panels", panel_types[kind], panel_shape(linear.format, linear.inputs, linear.outputs));
  linear.bias = floats(name + ".bias", linear.outputs);
  if (is_quantized(linear.format)) {
    linear.gains = floats(name + ".gains", linear.inputs);
    linear.shifts = floats(name + ".shifts", linear.inputs);
    linear.scales = floats(name + ".scales", linear.outputs);
    linear.sums = reinterpret_cast<const int32_t*>(checked(name + ".sums", DType::i32, {linear.outputs}));
  }
  return linear;
}

}  // namespace attn_run
