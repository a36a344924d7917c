#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace attn_run {

// The Hub id of a path in a Hugging Face cache, which need not exist.
std::optional<std::string> id_in_hub_cache(const std::filesystem::path& path);

// Whether a name that may have the form of a Hub id, such as models/m.bin, is that of a local file.
bool looks_like_a_path(const std::filesystem::path& name);

// What to call a model in anything that may be shared: a Hub id whole, a place in the Hub's cache by its id,
// and any other path by its last part. It reads the text alone, so give a local path as an absolute one:
// models/mine has the form of a Hub id, and "." has no last part.
std::string public_name(const std::string& name);

}  // namespace attn_run
