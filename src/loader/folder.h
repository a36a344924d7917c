#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "attn_run/loader/loader.h"
#include "folder_files.h"

namespace attn_run {

// The folders that make one model. Mostly they are one and the same.
struct ModelFolders {
  Folder base;  // the config and the weights
  Folder text;  // the tokenizer and the chat template
  std::optional<Folder> adapter = std::nullopt;
};

Model read_folders(const ModelFolders& folders, const LoadOptions& options);
// The same files that read_folders would read, in the same order.
std::vector<std::filesystem::path> files_to_read(const ModelFolders& folders);
ModelText read_folder_text(const ModelFolders& folders);

// Whether it has a config and weights, in any format.
bool has_whole_model(const Folder& folder);

}  // namespace attn_run
