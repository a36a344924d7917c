#pragma once

#include <nlohmann/json.hpp>

#include "checkpoint.h"
#include "folder_files.h"
#include "text_files.h"

namespace attn_run {

// The names of the modules' tensors in the store start with this.
inline constexpr std::string_view module_prefix = "modules.";

// "modules.2.linear"
std::string module_tensor(size_t module, std::string_view name);

// Gathers a folder's sentence-transformers files. What they mean is read_pipeline's to say, when a text is
// embedded, so a module that we lack stops no other command.
class PipelineFiles {
 public:
  // From the first of `places` that has a modules.json.
  PipelineFiles(std::span<const FolderFiles> places, const Architecture& architecture, const TextFiles& text);

  // For Model::pipeline.
  std::string text() const { return gathered_.is_null() ? "" : gathered_.dump(); }
  bool lower_case() const { return lower_case_; }
  void add_tensors(TensorStore& store) const;

 private:
  void gather_modules(const FolderFiles& folder);

  Json gathered_;
  bool lower_case_ = false;
  std::map<size_t, std::filesystem::path> weights_;  // by module
};

}  // namespace attn_run
