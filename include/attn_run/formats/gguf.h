#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/codes.h"
#include "attn_run/base/matrix.h"
#include "attn_run/base/memory.h"
#include "attn_run/base/tensor.h"

namespace attn_run {

// One of GGUF's ways to store weights. A row is a whole number of blocks.
struct GgufEncoding {
  uint32_t id;
  std::string_view name;  // "Q4_K"
  size_t block_weights;
  size_t block_bytes;
  // Both are null for F32, F16 and BF16.
  const CodeLayout* layout = nullptr;
  void (*unpack_block)(const uint8_t* block, CodeBlock& out) = nullptr;
};

// `shape` is outermost first, as in PyTorch, which is the reverse of the file's order. It has no zero.
// `type` is `other` if the weights are quantized.
struct GgufTensor : Tensor {
  const GgufEncoding* encoding = nullptr;

  size_t columns() const { return shape.back(); }
  size_t row_bytes() const { return columns() / encoding->block_weights * encoding->block_bytes; }
  size_t rows() const { return bytes.size() / row_bytes(); }

  // Fills `out`, which is as wide as the tensor, with its rows from `first_row` on.
  void decode(size_t first_row, Rows out) const;
};

// A metadata value, still in the file's encoding. A single value has a `count` of 1.
struct GgufValue {
  uint32_t type = 0;
  bool is_array = false;
  size_t count = 0;
  Bytes bytes;
};

// A mapped GGUF file, checked throughout. Every view points into `file`.
struct Gguf {
  MappedFile file;
  std::map<std::string_view, GgufValue, std::less<>> metadata;
  std::map<std::string_view, GgufTensor, std::less<>> tensors;

  // Nothing if the key is absent, and an Error that names it if its value is of another kind. T is int64_t
  // (any integer), double (any number), bool or std::string_view.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  std::optional<std::vector<T>> find_array(std::string_view key) const;
};

bool is_gguf(Bytes file);

// A model split over several files, or a tensor in an encoding that we cannot decode, is an Error.
Gguf open_gguf(const std::filesystem::path& path);

}  // namespace attn_run
