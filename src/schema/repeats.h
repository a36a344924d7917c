// Compares JSON texts as values: 1 is 1.0, and the order of keys does not count. Strings have one spelling,
// and there is no white space.
#pragma once

#include <string_view>

namespace attn_run::schema {

// Whether `text` equals the value on one of the `lines` or, unless it `is_whole`, might still come to.
bool any_line_could_be(std::string_view lines, std::string_view text, bool is_whole);

}  // namespace attn_run::schema
