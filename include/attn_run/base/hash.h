#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "attn_run/base/tensor.h"

namespace attn_run {

// XXH3. To hash several parts, pass each result as the next seed.
uint64_t hash_bytes(Bytes bytes, uint64_t seed = 0);

inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

// The `index`th random number of the stream `seed`: a pure function, the same everywhere.
inline uint64_t random_bits(uint64_t seed, uint64_t index) {
  return hash_bytes(std::as_bytes(std::span(&index, 1)), seed);
}

}  // namespace attn_run
