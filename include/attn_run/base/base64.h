#pragma once

#include <string>

#include "attn_run/base/tensor.h"

namespace attn_run {

// Padded, and with no line breaks.
std::string to_base64(Bytes bytes);

// Empty if it is not base64. Padding leaves zeros at the end.
std::string from_base64(std::string_view text);

}  // namespace attn_run
