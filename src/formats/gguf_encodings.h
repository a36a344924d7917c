#pragma once

#include <cstdint>
#include <string>

#include "attn_run/formats/gguf.h"

namespace attn_run {

// Null if we cannot decode it.
const GgufEncoding* find_gguf_encoding(uint32_t id);

// For a message about an encoding that we cannot decode.
std::string foreign_gguf_encoding_name(uint32_t id);

}  // namespace attn_run
