#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attn_run {

using Bytes = std::span<const std::byte>;

// `other` is any type that a file may hold and that we never compute with.
enum class DType { f32, f16, bf16, i8, u8, i32, other };

constexpr bool is_float(DType type) {
  return type == DType::f32 || type == DType::f16 || type == DType::bf16;
}

// Bytes per element; 0 for `other`.
size_t size_of(DType type);

// As safetensors spells it: "F32", "BF16".
std::string_view name_of(DType type);
DType dtype_named(std::string_view name);

// A row-major, little-endian array in memory that someone else owns. `bytes` need not be aligned.
struct Tensor {
  DType type = DType::f32;
  std::vector<size_t> shape;
  Bytes bytes;
  std::string format = {};  // what the elements stand for, where the type does not say: "q4"
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

// "[768, 2304]"
std::string format_shape(std::span<const size_t> shape);

// Reads `out.size()` elements of a float type from the start of `bytes`. Widening is exact.
void widen(DType type, Bytes bytes, std::span<float> out);

}  // namespace attn_run
