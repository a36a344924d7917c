#pragma once

#include <cstdint>

namespace attn_run {

using TokenId = uint32_t;

}  // namespace attn_run
