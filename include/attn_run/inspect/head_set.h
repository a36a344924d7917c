#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/model/config.h"

namespace attn_run {

// For each layer of a model, some of its query heads, ascending.
using HeadSet = std::vector<std::vector<size_t>>;

// From text such as "5.1,6.9", "7.*", "*.0" or "0-3.2-5". A usage error if it is not that, or names a
// layer or head that the model lacks.
HeadSet parse_head_set(std::string_view text, const Config& config);

// Every head by name, in order: "5.1,5.5,6.9".
std::string format_head_set(const HeadSet& set);

// "A", "A-B" with both ends included, or "*", which is 0 to `count`. Nothing if it is none of them.
std::optional<Range> parse_range(std::string_view text, size_t count);

}  // namespace attn_run
