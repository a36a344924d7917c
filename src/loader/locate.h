#pragma once

#include <filesystem>
#include <string>
#include <variant>

#include "folder.h"

namespace attn_run {

// Where a model is: its folders, or its one file. With a file, the options' adapter and tokenizer are not
// looked at.
std::variant<ModelFolders, std::filesystem::path> locate_model(const std::string& name,
                                                               const LoadOptions& options);

}  // namespace attn_run
