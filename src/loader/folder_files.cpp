#include "folder_files.h"

#include <map>
#include <memory>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/safetensors.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

// torch.compile, DistributedDataParallel, FSDP and activation checkpointing each wrap a module, the whole
// model or a part, and put a word of their own into the names of its tensors.
std::string plain_name(const std::string& name) {
  std::string plain = "." + name;
  for (const std::string_view wrapper :
       {"._orig_mod.", ".module.", "._fsdp_wrapped_module.", "._checkpoint_wrapped_module."}) {
    for (size_t at = 0; (at = plain.find(wrapper, at)) != std::string::npos;)
      plain.erase(at, wrapper.size() - 1);
  }
  // BERT's first checkpoints came from TensorFlow.
  if (plain.ends_with(".LayerNorm.gamma")) plain.replace(plain.rfind('.'), plain.npos, ".weight");
  if (plain.ends_with(".LayerNorm.beta")) plain.replace(plain.rfind('.'), plain.npos, ".bias");
  return plain.substr(1);
}

}  // namespace

void FolderFiles::require(const std::string& file, std::string_view advice) const {
  if (!has(file)) fail("{} has no {}. {}", name(), printable(file), advice);
}

fs::path FolderFiles::fetch(const std::string& file) const {
  const fs::path path = fetched_.emplace_back(folder_.fetch(file));
  const MappedFile content(path);
  if (std::string_view(reinterpret_cast<const char*>(content.bytes().data()), content.bytes().size())
          .starts_with("version https://git-lfs")) {
    fail(
        "{} is a Git LFS pointer, not the file itself.\nRun 'git lfs pull' in its folder, or give the "
        "model's Hub id.",
        path.string());
  }
  return path;
}

SettingsFile FolderFiles::settings_file(const std::string& file) const {
  return {(fs::path(name()) / file).string(), has(file) ? read_json(fetch(file)) : Json::object()};
}

std::optional<std::string> FolderFiles::text_file(const std::string& file) const {
  return has(file) ? std::optional(read_text(fetch(file))) : std::nullopt;
}

Checkpoint FolderFiles::tensors(const std::set<std::string>& files) const {
  Checkpoint checkpoint;
  std::map<std::string, std::string> stored_names;
  for (const std::string& file : files) {
    const auto shard = std::make_shared<const Safetensors>(open_safetensors(fetch(file)));
    for (const auto& [stored, tensor] : shard->tensors) {
      const size_t row_bytes = (tensor.shape.empty() ? 1 : tensor.shape.back()) * size_of(tensor.type);
      const std::string plain = plain_name(stored);
      if (const auto& first = stored_names.try_emplace(plain, stored).first->second; first != stored)
        fail("{} has two tensors for one place: {} and {}", name(), printable(first), printable(stored));
      checkpoint[plain] = stored_source(tensor, row_bytes, {shard, &shard->file});
    }
  }
  return checkpoint;
}

}  // namespace attn_run
