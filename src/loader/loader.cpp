#include "attn_run/loader/loader.h"

#include <variant>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/hub/hub.h"
#include "folder.h"
#include "gguf_model.h"
#include "hub_folder.h"
#include "model_file.h"
#include "public_name.h"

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

[[noreturn]] void refuse_name(const std::string& name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  if (has("huggingface.co/") || has("hf.co/")) {
    fail("'{}' is a web address. Give just the Hub id in it: org/name, or org/name:file.gguf.",
         printable(name));
  }
  if (has(":") && !has("://")) {
    fail(
        "'{}' looks like an Ollama name.\nGive a Hub id such as HuggingFaceTB/SmolLM2-135M-Instruct, or a "
        "GGUF file's whole name: org/name:file.gguf.",
        printable(name));
  }
  fail(
      "there is no model at '{}'.\nGive an m.bin, a GGUF file, a folder, or a Hub id with its owner, such as "
      "openai-community/gpt2.",
      printable(name));
}

// A model's folder, or its one file.
std::variant<Folder, fs::path> locate(const std::string& name, const LoadOptions& options) {
  std::error_code error;
  if (fs::is_directory(name, error)) return local_folder(name);
  if (fs::exists(name, error)) return fs::path(name);
  const auto id = parse_hub_id(name);
  const bool has_tag = id && !id->file.empty() && !fs::path(id->file).has_extension();
  if (!id || has_tag || looks_like_a_path(name)) refuse_name(name);
  Folder folder = hub_folder(id->repo, HubRepo(*id, options.refresh, options.progress));
  if (id->file.empty()) return folder;
  return folder.fetch(id->file);
}

bool holds_gguf(const fs::path& path) { return is_gguf(MappedFile(path).bytes()); }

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
  const auto place = locate(name, options);
  const auto* path = std::get_if<fs::path>(&place);
  Model model =
      path != nullptr ? read_file(name, *path, options) : read_folder(std::get<Folder>(place), options);
  model.name = name_to_show(name);
  model.source = public_name(model.source);  // 0.1 stored it as it was typed
  if (path != nullptr) model.files = {*path};
  return model;
}

ModelFiles find_model(const std::string& name, const LoadOptions& options) {
  const auto place = locate(name, options);
  const auto* folder = std::get_if<Folder>(&place);
  return {name_to_show(name),
          folder != nullptr ? files_to_read(*folder) : std::vector{std::get<fs::path>(place)}};
}

ModelText load_model_text(const std::string& name, const LoadOptions& options) {
  const auto place = locate(name, options);
  if (const auto* folder = std::get_if<Folder>(&place)) return read_folder_text(*folder);
  const auto& path = std::get<fs::path>(place);
  if (holds_gguf(path)) {
    const Gguf file = open_gguf(path);
    return in_context(name, [&] { return read_gguf_text(file); });
  }
  const Model model = read_file(name, path, options);
  return {model.tokenizer, model.prompts};
}

}  // namespace attn_run
