#pragma once

#include "parser.h"

namespace attn_run::jinja {

// In the row dialect, the variable that holds all the fields, unless one of them has this name.
inline constexpr std::string_view whole_row = "row";

Rendered evaluate_template(const Node& body, Dialect dialect, const Inputs& inputs);

}  // namespace attn_run::jinja
