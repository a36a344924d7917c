#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "attn_run/loader/loader.h"

namespace attn_run {

// The files of a Hugging Face model, on disk or on the Hub.
struct Folder {
  std::string name;
  std::function<bool(const std::string& file)> has;
  // The path of a file that it has.
  std::function<std::filesystem::path(const std::string& file)> fetch;
};

Model read_folder(const Folder& folder, const LoadOptions& options);
// The same files that read_folder would read, in the same order.
std::vector<std::filesystem::path> files_to_read(const Folder& folder);
ModelText read_folder_text(const Folder& folder);

}  // namespace attn_run
