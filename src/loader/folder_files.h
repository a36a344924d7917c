#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checkpoint.h"
#include "text_files.h"

namespace attn_run {

// The files of a Hugging Face model, on disk or on the Hub.
struct Folder {
  std::string name;
  std::function<bool(const std::string& file)> has;
  // The path of a file that it has.
  std::function<std::filesystem::path(const std::string& file)> fetch;
};

// Reads a folder's files, and adds the path of each to `fetched`.
class FolderFiles {
 public:
  FolderFiles(Folder folder, std::vector<std::filesystem::path>& fetched)
      : folder_(std::move(folder)), fetched_(fetched) {}

  const std::string& name() const { return folder_.name; }
  bool has(const std::string& file) const { return folder_.has(file); }
  void require(const std::string& file, std::string_view advice) const;

  std::filesystem::path fetch(const std::string& file) const;
  SettingsFile settings_file(const std::string& file) const;
  std::optional<std::string> text_file(const std::string& file) const;
  // Those of some safetensors files, by the names that they have in a plain model.
  Checkpoint tensors(const std::set<std::string>& files) const;

 private:
  Folder folder_;
  std::vector<std::filesystem::path>& fetched_;
};

}  // namespace attn_run
