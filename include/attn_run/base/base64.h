#pragma once

#include <string>

#include "attn_run/base/tensor.h"

namespace attn_run {

// Padded, and with no line breaks.
std::string to_base64(Bytes bytes);

}  // namespace attn_run
