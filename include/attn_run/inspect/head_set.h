#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/inspect/attention_kind.h"

namespace attn_run {

// For each layer of a model, numbered through both stacks, some of its query heads, ascending.
using HeadSet = std::vector<std::vector<size_t>>;

// From text such as "5.1,6.9", "7.*", "*.0" or "0-3.2-5", which counts layers within the stack that
// choose_kind picks. A usage error if it is not that, or names a layer or head that the model lacks. A
// range passes over layers that have no attention.
HeadSet parse_head_set(std::string_view text, const Config& config, std::optional<AttentionKind> kind = {});

// Every head by name, in order: "5.1,5.5,6.9". `first_layer` is the one that users call 0.
std::string format_head_set(const HeadSet& set, size_t first_layer = 0);

// What stands between commas and spaces. A list with nothing in it has one empty item.
std::vector<std::string_view> list_items(std::string_view text);

// "A", "A-B" with both ends included, or "*", which is 0 to `count`. Nothing if it is none of them.
std::optional<Range> parse_range(std::string_view text, size_t count);

}  // namespace attn_run
