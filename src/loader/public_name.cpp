#include "public_name.h"

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <vector>

#include "attn_run/hub/hub.h"

namespace attn_run {
namespace {

// Such a folder is named after its user.
bool is_home(const std::filesystem::path& path) {
  const char* home = std::getenv("HOME");
  return path.parent_path() == "/home" || (home != nullptr && path / "" == std::filesystem::path(home) / "");
}

}  // namespace

// The cache keeps org/name:FILE at models--org--name/snapshots/COMMIT/FILE, a link into
// models--org--name/blobs.
std::optional<std::string> id_in_hub_cache(const std::filesystem::path& path) {
  constexpr std::string_view prefix = "models--";
  const std::vector<std::string> parts(path.begin(), path.end());
  for (size_t at = 0; at + 2 < parts.size(); ++at) {
    if (!parts[at].starts_with(prefix) || (parts[at + 1] != "snapshots" && parts[at + 1] != "blobs"))
      continue;
    std::string id = parts[at].substr(prefix.size());
    if (const size_t dashes = id.find("--"); dashes != std::string::npos) id.replace(dashes, 2, "/");
    for (size_t inner = at + 3; inner < parts.size(); ++inner)
      id += (inner == at + 3 ? ":" : "/") + parts[inner];
    return id;
  }
  return std::nullopt;
}

bool looks_like_a_path(const std::filesystem::path& name) {
  const bool names_hub_file = name.string().find(':') != std::string::npos;
  const std::filesystem::path extension = name.extension();
  return !names_hub_file && (extension == ".bin" || extension == ".gguf" || extension == ".safetensors");
}

std::string public_name(const std::string& name) {
  if (name.empty() || (parse_hub_id(name) && !looks_like_a_path(name))) return name;
  std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (const auto id = id_in_hub_cache(path)) return *id;
  const std::string last = path.filename();
  return last.empty() || last == "." || last == ".." || is_home(path) ? "model" : last;
}

}  // namespace attn_run
