#include "attn_run/loader/loader.h"

#include <variant>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "folder.h"
#include "gguf_model.h"
#include "locate.h"
#include "model_file.h"
#include "public_name.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

bool holds_gguf(const fs::path& path) { return is_gguf(MappedFile(path).bytes()); }

// A file is a finished model: its tensors have other names and orders than an adapter knows.
void check_nothing_added(const std::string& name, const LoadOptions& options) {
  if (options.adapter) {
    fail_usage(
        "`adapter` needs the folder or Hub id of its base, but {} is a file.\n"
        "Give just `model` {}, with `precision` q8 for speed, or make one file of it with 'attn-run "
        "convert'.",
        name, printable(*options.adapter));
  }
  if (options.tokenizer) fail_usage("`tokenizer` goes with a folder or a Hub id, but {} has its own", name);
}

std::variant<ModelFolders, fs::path> place_of(const std::string& name, const LoadOptions& options) {
  auto place = locate_model(name, options);
  if (std::holds_alternative<fs::path>(place)) check_nothing_added(name, options);
  return place;
}

Model read_file(const std::string& name, const fs::path& path, const LoadOptions& options) {
  if (holds_gguf(path)) {
    const auto file = std::make_shared<const Gguf>(open_gguf(path));
    return in_context(name, [&] { return read_gguf_model(file, options); });
  }
  Safetensors file = open_safetensors(path);
  if (!is_model_file(file)) {
    fail("{} holds weights alone. Give the folder that it is in, with config.json and tokenizer.json.", name);
  }
  return in_context(name, [&] { return read_model_file(std::move(file), options); });
}

std::string name_to_show(const std::string& name) {
  std::error_code absent;
  return public_name(fs::exists(name, absent) ? fs::absolute(name).string() : name);
}

}  // namespace

Model load_model(const std::string& name, const LoadOptions& options) {
  const auto place = place_of(name, options);
  const auto* path = std::get_if<fs::path>(&place);
  Model model = path != nullptr ? read_file(name, *path, options)
                                : read_folders(std::get<ModelFolders>(place), options);
  model.name = name_to_show(options.adapter.value_or(name));
  model.source = public_name(model.source);  // 0.1 stored it as it was typed
  if (path != nullptr) model.files = {*path};
  return model;
}

ModelFiles find_model(const std::string& name, const LoadOptions& options) {
  const auto place = place_of(name, options);
  const auto* folder = std::get_if<ModelFolders>(&place);
  return {name_to_show(options.adapter.value_or(name)),
          folder != nullptr ? files_to_read(*folder) : std::vector{std::get<fs::path>(place)}};
}

ModelText load_model_text(const std::string& name, const LoadOptions& options) {
  const auto place = place_of(name, options);
  if (const auto* folder = std::get_if<ModelFolders>(&place)) return read_folder_text(*folder);
  const auto& path = std::get<fs::path>(place);
  if (holds_gguf(path)) {
    const Gguf file = open_gguf(path);
    return in_context(name, [&] { return read_gguf_text(file); });
  }
  const Model model = read_file(name, path, options);
  return {model.tokenizer, model.prompts};
}

}  // namespace attn_run
