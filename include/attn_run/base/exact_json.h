// JSON whose numbers keep their digits. An id of 30 digits fits no integer, and a double would round it, so
// such a number is held as its text, in the binary value that JSON text itself never makes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "attn_run/base/json.h"

namespace attn_run {

// As parse_json, but a number that neither 64 bits nor a double can hold becomes a long number.
Json parse_exact_json(std::string_view text);

// As it was typed, if `value` is a long number.
std::optional<std::string_view> long_number(const Json& value);

// As Json::dump, which cannot write long numbers. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value);

// With the nearest double for each long number, for values that are computed with.
Json with_rounded_numbers(Json value);

}  // namespace attn_run
