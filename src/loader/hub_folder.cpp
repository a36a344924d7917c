// A cache may hold only some of a model's files, so a file that is not there may still exist. To take it for
// absent would run a chat model without its template. The Hub is asked, and if it cannot be, the model is
// refused.
#include "hub_folder.h"

#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// Files that are rare, or that repeat what tokenizer.json says. A cache that transformers filled often has no
// record of them, and must still open offline.
bool is_dispensable(std::string_view file) {
  return file == "adapter_config.json" || file == "added_tokens.json" || file == "special_tokens_map.json" ||
         file.starts_with("additional_chat_templates/");
}

class HubFiles {
 public:
  HubFiles(std::string name, HubRepo repo)
      : name_(std::move(name)), repo_(std::move(repo)), cached_config_(repo_.cached("config.json")) {
    if (!cached_config_) cached_config_ = repo_.cached("adapter_config.json");
  }

  bool has(const std::string& file) {
    // The index and its shards are the same weights.
    if (file == "model.safetensors" && repo_.cached("model.safetensors.index.json"))
      return repo_.cached(file).has_value();
    try {
      return repo_.has(file);
    } catch (const Error& error) {
      if (!cached_config_) throw;
      if (!is_dispensable(file)) {
        const std::string_view cause = error.what();
        fail(
            "{}\nThe cache does not say whether {} exists. Run once with the Hub in reach, or use just the "
            "cached files: `model` {}",
            cause.substr(0, cause.find('\n')), printable(file), cached_config_->parent_path().string());
      }
      // Of these files, only an adapter would make it another model.
      spdlog::log(file == "adapter_config.json" ? spdlog::level::warn : spdlog::level::debug,
                  "the cache does not say whether {} has {}; one run with the Hub in reach settles that",
                  name_, file);
      return false;
    }
  }

  std::filesystem::path fetch(const std::string& file) {
    if (const auto path = repo_.fetch(file)) return *path;
    fail(
        "{} has no file {}. Check the name among the files on its Hub page; if it is new there, add "
        "`refresh`.",
        name_, printable(file));
  }

 private:
  std::string name_;
  HubRepo repo_;
  std::optional<std::filesystem::path> cached_config_;  // from before this run
};

}  // namespace

Folder hub_folder(const std::string& name, HubRepo repo) {
  const auto files = std::make_shared<HubFiles>(name, std::move(repo));
  return {name, [files](const std::string& file) { return files->has(file); },
          [files](const std::string& file) { return files->fetch(file); }};
}

}  // namespace attn_run
