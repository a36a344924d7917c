#include "attn_run/loader/loader.h"

#include <variant>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/hub/hub.h"
#include "folder.h"
#include "model_file.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

Folder local_folder(const fs::path& path) {
  return {path.string(),
          [path](const std::string& file) {
            std::error_code unreadable;
            return fs::exists(path / file, unreadable);
          },
          [path](const std::string& file) { return path / file; }};
}

Folder hub_folder(const std::string& name, const std::shared_ptr<HubRepo>& repo) {
  // With its weights in the cache, a model is used as it is, and a file that is not there is absent.
  const bool complete = repo->cached("config.json") && repo->cached("tokenizer.json") &&
                        (repo->cached("model.safetensors") || repo->cached("model.safetensors.index.json"));
  return {name,
          [=](const std::string& file) {
            const bool is_shard = file.starts_with("model-");
            return complete && !is_shard ? repo->cached(file).has_value() : repo->has(file);
          },
          [=](const std::string& file) {
            const auto path = repo->fetch(file);
            if (!path) fail("{} has no file {}", name, printable(file));
            return *path;
          }};
}

bool looks_like_a_path(const fs::path& name) {
  const bool names_hub_file = name.string().find(':') != std::string::npos;
  const fs::path extension = name.extension();
  return !names_hub_file && (extension == ".bin" || extension == ".gguf" || extension == ".safetensors");
}

// A model's folder, or its one file.
std::variant<Folder, fs::path> locate(const std::string& name, const LoadOptions& options) {
  std::error_code error;
  if (fs::is_directory(name, error)) return local_folder(name);
  if (fs::exists(name, error)) return fs::path(name);
  if (const auto id = parse_hub_id(name); id && !looks_like_a_path(name)) {
    const Folder folder = hub_folder(name, std::make_shared<HubRepo>(*id, options.refresh, options.progress));
    if (id->file.empty()) return folder;
    return folder.fetch(id->file);
  }
  if (name.find('/') == std::string::npos && name.find(':') != std::string::npos) {
    fail(
        "'{}' looks like an Ollama name. Give a Hugging Face id such as HuggingFaceTB/SmolLM2-135M-Instruct, "
        "or a GGUF file.",
        printable(name));
  }
  fail(
      "there is no model at '{}'. Give an m.bin, a GGUF file, a folder, or a Hub id such as "
      "openai-community/gpt2.",
      printable(name));
}

Model read_file(const std::string& name, const fs::path& path) {
  Safetensors file = open_safetensors(path);
  if (!is_model_file(file)) {
    fail("{} holds weights alone. Give the folder that it is in, with config.json and tokenizer.json.", name);
  }
  Model model = in_context(name, [&] { return read_model_file(std::move(file)); });
  model.name = name;
  model.files = {path};
  return model;
}

}  // namespace

Model load_model(const std::string& name, const LoadOptions& options) {
  const auto place = locate(name, options);
  if (const auto* folder = std::get_if<Folder>(&place)) return read_folder(*folder, options.compute);
  return read_file(name, std::get<fs::path>(place));
}

ModelText load_model_text(const std::string& name, const LoadOptions& options) {
  const auto place = locate(name, options);
  if (const auto* folder = std::get_if<Folder>(&place)) return read_folder_text(*folder);
  const Model model = read_file(name, std::get<fs::path>(place));
  return {model.tokenizer, model.prompts};
}

}  // namespace attn_run
