#pragma once

#include <string>
#include <string_view>

#include "attn_run/base/tensor.h"

namespace attn_run {

// A name from a file, made short and safe for a message.
std::string shown_name(std::string_view name);

// For a file that is not in the `expected` format: an Error that says what it is instead, and what to do.
[[noreturn]] void fail_wrong_kind(const std::string& name, Bytes content, std::string_view expected);

}  // namespace attn_run
