#pragma once

#include <optional>
#include <string_view>

#include "attn_run/base/json.h"

namespace attn_run::batch {

// The list or object in a table's cell, written as JSON or as Python, NumPy or R print one.
std::optional<Json> parse_list_cell(std::string_view cell);

}  // namespace attn_run::batch
