#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "attn_run/base/progress.h"
#include "attn_run/hub/settings.h"

namespace attn_run {

// org/name[@revision][:file]
struct HubId {
  std::string repo;
  std::string revision = "main";
  std::string file;
};

// Nothing if `text` does not have that form.
std::optional<HubId> parse_hub_id(std::string_view text);

// One revision of a Hub repository, through Hugging Face's shared cache and by its environment variables.
class HubRepo {
 public:
  // What is cached is used with no request, unless `refresh` asks for the newest commit.
  HubRepo(HubId id, bool refresh, Progress progress, HubSettings settings = hub_settings());
  HubRepo(HubRepo&&) noexcept;
  HubRepo& operator=(HubRepo&&) noexcept;
  ~HubRepo();

  // The file's path in the cache, downloaded if need be. Nothing if the repository has no such file.
  // Offline, a file of which the cache knows nothing is an Error.
  std::optional<std::filesystem::path> fetch(std::string_view file);

  // Whether the repository has the file. Downloads nothing. A file is absent only if the Hub says so, or the
  // cache has a record that it did; an Error if neither can tell.
  bool has(std::string_view file);

  // The file's path if it is already in the cache. Makes no request.
  std::optional<std::filesystem::path> cached(std::string_view file) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attn_run
