// From the names that a user gives to folders, on disk or on the Hub. An adapter names its base in turn, in
// whatever way that was spelled on the machine that trained it.
#include "locate.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/hub/hub.h"
#include "hub_folder.h"
#include "public_name.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

bool is_on_disk(const std::string& name) {
  std::error_code unreadable;
  return fs::exists(name, unreadable);
}

Folder local_folder(const fs::path& path) {
  return {path.string(), [path](const std::string& file) { return is_on_disk(path / file); },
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

std::variant<Folder, fs::path> locate(const std::string& name, const LoadOptions& options) {
  if (std::error_code absent; fs::is_directory(name, absent)) return local_folder(name);
  if (is_on_disk(name)) return fs::path(name);
  const auto id = parse_hub_id(name);
  const bool has_tag = id && !id->file.empty() && !fs::path(id->file).has_extension();
  if (!id || has_tag || looks_like_a_path(name)) refuse_name(name);
  Folder folder = hub_folder(id->repo, HubRepo(*id, options.refresh, options.progress));
  if (id->file.empty()) return folder;
  return folder.fetch(id->file);
}

// For a name that cannot be a file's. `holding` is a file that such a folder has.
Folder locate_folder(const std::string& name, std::string_view holding, const LoadOptions& options) {
  std::error_code absent;
  const auto id = parse_hub_id(name);
  const bool is_folder =
      is_on_disk(name) ? fs::is_directory(name, absent) : id && id->file.empty() && !looks_like_a_path(name);
  if (!is_folder) {
    fail("'{}' is {}. Give the folder that holds {}, or its Hub id as org/name.", printable(name),
         is_on_disk(name) ? "a file" : "not a folder", holding);
  }
  return std::get<Folder>(locate(name, options));
}

bool are_the_same(const std::string& a, const std::string& b) {
  std::error_code absent;
  return a == b || fs::equivalent(a, b, absent);
}

// The Hub's oldest models had no owner, and are still trained from by those names.
std::string with_owner(const std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> owners[] = {
      {"gpt2", "openai-community"}, {"distil", "distilbert"},       {"bert-", "google-bert"},
      {"roberta-", "FacebookAI"},   {"xlm-roberta-", "FacebookAI"}, {"t5-", "google-t5"}};
  for (const auto& [start, owner] : owners) {
    if (name.starts_with(start) && name.find('/') == std::string::npos)
      return fmt::format("{}/{}", owner, name);
  }
  return name;
}

// A path or a Hub id. Empty if the adapter names none.
std::string base_named_by(const Folder& adapter) {
  std::vector<fs::path> fetched;
  const SettingsFile config = FolderFiles(adapter, fetched).settings_file("adapter_config.json");
  return config.read([](const JsonObject& settings) {
    auto name = settings.get<std::string>("base_model_name_or_path", "");
    if (is_on_disk(name)) return name;
    if (const auto id = id_in_hub_cache((fs::path(name) / "").parent_path())) return *id;
    const auto revision = settings.find<std::string>("revision");
    return with_owner(name) + (revision ? "@" + *revision : "");
  });
}

// As in transformers, the weights beside an adapter are its base only in a folder on disk.
Folder base_of(const Folder& adapter, const LoadOptions& options) {
  if (is_on_disk(adapter.name) && has_whole_model(adapter)) return adapter;
  const std::string name = base_named_by(adapter);
  if (are_the_same(name, adapter.name) && has_whole_model(adapter)) return adapter;
  try {
    if (name.empty()) fail("adapter_config.json names none");
    Folder base = locate_folder(name, "config.json", options);
    if (base.has("adapter_config.json")) fail("{} is an adapter too", base.name);
    if (!base.has("config.json")) fail("{} has no config.json", base.name);
    return base;
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    fail(
        "{0} is an adapter, but its base cannot be opened: {1}\nName the base yourself: `model` BASE "
        "`adapter` {0}",
        adapter.name, cause.substr(0, cause.find('\n')));
  }
}

// The shapes of a model and of its chat version are the same, so nothing else would tell.
void warn_of_another_base(const Folder& adapter, const Folder& base) {
  const std::string name = base_named_by(adapter);
  const auto trained_on = parse_hub_id(name);
  if (!trained_on || is_on_disk(name) || is_on_disk(base.name)) return;
  if (fs::path(trained_on->repo).filename() != fs::path(base.name).filename())
    spdlog::warn("{} was trained on {}, not on {}", printable(adapter.name), trained_on->repo, base.name);
}

// An adapter's tokenizer takes the place of its base's. It may have been saved without its vocabulary, which
// then is the base's, or be just a chat template.
Folder text_of(const Folder& adapter, const Folder& base) {
  const bool has_tokenizer = adapter.has("tokenizer_config.json") || adapter.has("tokenizer.json");
  const auto holder = [=](const std::string& file) {
    const bool is_vocabulary = file == "tokenizer.json" || file.starts_with("vocab.") || file == "merges.txt";
    return (has_tokenizer && !is_vocabulary) || adapter.has(file) ? adapter : base;
  };
  return {has_tokenizer ? adapter.name : base.name,
          [=](const std::string& file) { return holder(file).has(file); },
          [=](const std::string& file) { return holder(file).fetch(file); }};
}

ModelFolders with_adapter(const Folder& model, const LoadOptions& options) {
  if (model.has("adapter_config.json")) {
    if (options.adapter &&
        !are_the_same(options.adapter->substr(0, options.adapter->find('@')), model.name) &&
        !are_the_same(*options.adapter, model.name)) {
      fail_usage("`adapter` goes on a base model, but {} has an adapter already (adapter_config.json)",
                 model.name);
    }
    const Folder base = base_of(model, options);
    return {base, text_of(model, base), model};
  }
  if (!options.adapter) return {model, model};
  const Folder adapter = in_setting("adapter", [&] {
    Folder folder = locate_folder(*options.adapter, "adapter_config.json", options);
    if (!folder.has("adapter_config.json"))
      fail("{} has no adapter_config.json. Give the folder that PEFT's save_pretrained wrote.", folder.name);
    return folder;
  });
  warn_of_another_base(adapter, model);
  return {model, text_of(adapter, model), adapter};
}

}  // namespace

std::variant<ModelFolders, fs::path> locate_model(const std::string& name, const LoadOptions& options) {
  const auto place = locate(name, options);
  if (const auto* path = std::get_if<fs::path>(&place)) return *path;
  ModelFolders folders = with_adapter(std::get<Folder>(place), options);
  if (options.tokenizer) {
    folders.text =
        in_setting("tokenizer", [&] { return locate_folder(*options.tokenizer, "tokenizer.json", options); });
  }
  return folders;
}

}  // namespace attn_run
