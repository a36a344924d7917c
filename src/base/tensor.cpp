#include "attn_run/base/tensor.h"

#include <array>
#include <bit>
#include <cstring>

namespace attn_run {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are used in place");

struct TypeFacts {
  std::string_view name;
  size_t size;
};

// In the order of DType.
constexpr std::array<TypeFacts, 7> types{
    {{"F32", 4}, {"F16", 2}, {"BF16", 2}, {"I8", 1}, {"U8", 1}, {"I32", 4}, {"another type", 0}}};

uint32_t half_at(const std::byte* place) {
  uint16_t half = 0;
  std::memcpy(&half, place, sizeof half);
  return half;
}

float from_f16(uint32_t half) {
  const uint32_t magnitude = (half & 0x7FFF) << 13;
  // Multiplying moves the exponent to f32's bias, for subnormals too.
  const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  // Infinities and NaNs keep their significand, and need only a full exponent.
  const uint32_t bits = finite | ((half & 0x7C00) == 0x7C00 ? 0x7F800000 : 0);
  return std::bit_cast<float>(bits | (half & 0x8000) << 16);
}

}  // namespace

size_t size_of(DType type) { return types[static_cast<size_t>(type)].size; }

std::string_view name_of(DType type) { return types[static_cast<size_t>(type)].name; }

DType dtype_named(std::string_view name) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].name == name) return static_cast<DType>(i);
  }
  return DType::other;
}

std::string format_shape(std::span<const size_t> shape) {
  std::string text;
  for (const size_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

void widen(DType type, Bytes bytes, std::span<float> out) {
  if (type == DType::f32) {
    std::memcpy(out.data(), bytes.data(), out.size_bytes());
    return;
  }
  const std::byte* from = bytes.data();
  float* to = out.data();
  if (type == DType::f16) {
#pragma omp simd
    for (size_t i = 0; i < out.size(); ++i) to[i] = from_f16(half_at(from + 2 * i));
    return;
  }
#pragma omp simd
  for (size_t i = 0; i < out.size(); ++i) to[i] = std::bit_cast<float>(half_at(from + 2 * i) << 16);
}

}  // namespace attn_run
