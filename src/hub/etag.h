#pragma once

#include <filesystem>
#include <string_view>

namespace attn_run::hub {

// The Hub tags a large file with its SHA-256, and a small one with git's SHA-1 of it. A tag of any other
// form says nothing about the content, and so matches.
bool matches_etag(const std::filesystem::path& path, std::string_view etag);

}  // namespace attn_run::hub
