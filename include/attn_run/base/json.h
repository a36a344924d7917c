#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace attn_run {

// Objects keep their keys in order, and finding one takes linear time. Read an object of unbounded size,
// such as a vocabulary, through nlohmann's SAX interface instead.
using Json = nlohmann::ordered_json;

inline constexpr size_t max_json_depth = 256;

// Takes time in proportion to the text. Bad syntax, a repeated key or nesting past the limit is an Error
// that gives the place and the cause.
Json parse_json(std::string_view text);

// The same for a file, whose name leads any error.
Json read_json(const std::filesystem::path& path);

// A value for a message: compact, escaped, and cut short if it is long.
std::string excerpt(const Json& value);

}  // namespace attn_run
