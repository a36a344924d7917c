#pragma once

#include <span>
#include <string>

namespace attn_run {

// The start of a NumPy file of little-endian float32 in C order. The elements follow it directly.
std::string npy_header(std::span<const size_t> shape);

}  // namespace attn_run
