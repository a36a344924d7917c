#include "folder.h"

#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/safetensors.h"
#include "defaults.h"
#include "families.h"
#include "text_files.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

// torch.compile, DistributedDataParallel, FSDP and activation checkpointing each wrap a module, the whole
// model or a part, and put a word of their own into the names of its tensors.
std::string without_wrappers(const std::string& name) {
  std::string plain = "." + name;
  for (const std::string_view wrapper :
       {"._orig_mod.", ".module.", "._fsdp_wrapped_module.", "._checkpoint_wrapped_module."}) {
    for (size_t at = 0; (at = plain.find(wrapper, at)) != std::string::npos;)
      plain.erase(at, wrapper.size() - 1);
  }
  return plain.substr(1);
}

class FolderReader {
 public:
  explicit FolderReader(const Folder& folder) : folder_(folder) {}

  Model read(const LoadOptions& options) {
    const SettingsFile config = model_config();
    const Architecture architecture = config.read(read_architecture);
    GenerationDefaults defaults = read_defaults(config);
    const std::set<std::string> weights_in = weight_files(config);
    const ModelText text = read_text_files(text_files(config), architecture.config.vocabulary);
    settle_defaults(defaults, text.tokenizer, text.prompts.format(), architecture.config.vocabulary);

    // Last, so that a cache which has the weights has all the rest.
    const Checkpoint checkpoint = open_checkpoint(weights_in);
    Weights weights = in_context(folder_.name, [&] {
      check_biases(JsonObject(config.json), checkpoint);
      return pack_weights(architecture, checkpoint, options);
    });
    return {folder_.name, std::move(weights), text.tokenizer, text.prompts, defaults, files_};
  }

  ModelText read_text_alone() {
    return read_text_files(text_files(settings_file("config.json")), std::nullopt);
  }

  std::vector<fs::path> list_files() {
    const SettingsFile config = model_config();
    // No weights are downloaded for a model that cannot run.
    config.read(read_architecture);
    read_defaults(config);
    const std::set<std::string> weights_in = weight_files(config);
    text_files(config);
    for (const std::string& file : weights_in) fetch_shard(file);
    return files_;
  }

 private:
  SettingsFile model_config() {
    if (folder_.has("adapter_config.json")) {
      fail(
          "{} has an adapter (adapter_config.json), which attn-run does not apply.\n"
          "Merge it with peft, and give the new folder: "
          "AutoPeftModelForCausalLM.from_pretrained(M).merge_and_unload().save_pretrained(FOLDER). "
          "If the weights beside it are merged already, remove that file.",
          folder_.name);
    }
    require("config.json",
            "Give the folder that holds it beside model.safetensors.\nFor a GGUF file, name the file itself: "
            "FOLDER/file.gguf, or org/name:file.gguf on the Hub.");
    return settings_file("config.json");
  }

  GenerationDefaults read_defaults(const SettingsFile& config) {
    if (!folder_.has("generation_config.json")) return config.read(read_generation_defaults);
    GenerationDefaults defaults = settings_file("generation_config.json").read(read_generation_defaults);
    if (defaults.end_tokens.empty())
      defaults.end_tokens =
          config.read([](const JsonObject& settings) { return read_token_ids(settings, "eos_token_id"); });
    return defaults;
  }

  TextFiles text_files(const SettingsFile& config) {
    TextFiles files{.config = config, .tokenizer_config = settings_file("tokenizer_config.json")};
    // This key took the place of two files, and transformers reads those only without it.
    if (!files.tokenizer_config.json.contains("added_tokens_decoder")) {
      files.special_tokens_map = settings_file("special_tokens_map.json");
      files.added_tokens = settings_file("added_tokens.json");
    }
    files.chat_template = text_file("chat_template.jinja");
    if (files.chat_template) files.tool_template = text_file("additional_chat_templates/tool_use.jinja");
    require("tokenizer.json",
            "Make one with transformers: AutoTokenizer.from_pretrained(M).save_pretrained(M).");
    files.tokenizer = fetch("tokenizer.json");
    return files;
  }

  fs::path fetch(const std::string& file) {
    const fs::path path = files_.emplace_back(folder_.fetch(file));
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

  void require(const std::string& file, std::string_view advice) const {
    if (!folder_.has(file)) fail("{} has no {}. {}", folder_.name, printable(file), advice);
  }

  SettingsFile settings_file(const std::string& file) {
    return {(fs::path(folder_.name) / file).string(),
            folder_.has(file) ? read_json(fetch(file)) : Json::object()};
  }

  std::optional<std::string> text_file(const std::string& file) {
    return folder_.has(file) ? std::optional(read_text(fetch(file))) : std::nullopt;
  }

  static std::string file_named(std::string_view key, const Json& file) {
    if (!file.is_string() || fs::path(file.get<std::string>()).has_parent_path())
      fail("{} names {}, which is not a file in this folder", key, excerpt(file));
    return file.get<std::string>();
  }

  std::set<std::string> shards_in(const std::string& index) {
    return settings_file(index).read([](const JsonObject& settings) {
      std::set<std::string> shards;
      for (const Json& file : settings.need_child("weight_map").json())
        shards.insert(file_named("weight_map", file));
      return shards;
    });
  }

  std::set<std::string> weight_files(const SettingsFile& config) {
    if (const Json* named = JsonObject(config.json).raw("transformers_weights")) {
      const std::string file =
          in_context(config.name, [&] { return file_named("transformers_weights", *named); });
      require(file, "config.json names it as transformers_weights.");
      return file.ends_with(".index.json") ? shards_in(file) : std::set{file};
    }
    if (folder_.has("model.safetensors")) return {"model.safetensors"};
    if (folder_.has("model.safetensors.index.json")) return shards_in("model.safetensors.index.json");
    if (folder_.has("pytorch_model.bin") || folder_.has("pytorch_model.bin.index.json")) {
      fail(
          "{} has its weights only as pytorch_model.bin, a pickle, which attn-run does not open.\n"
          "Save them as safetensors with transformers: "
          "AutoModelForCausalLM.from_pretrained(M).save_pretrained(FOLDER).",
          folder_.name);
    }
    fail("{} has no model.safetensors. Download the weights too.", folder_.name);
  }

  fs::path fetch_shard(const std::string& file) {
    require(file, "Its index lists that shard; download it again.");
    return fetch(file);
  }

  Checkpoint open_checkpoint(const std::set<std::string>& files) {
    Checkpoint checkpoint;
    std::map<std::string, std::string> stored_names;
    for (const std::string& file : files) {
      const auto shard = std::make_shared<const Safetensors>(open_safetensors(fetch_shard(file)));
      for (const auto& [name, tensor] : shard->tensors) {
        const size_t row_bytes = (tensor.shape.empty() ? 1 : tensor.shape.back()) * size_of(tensor.type);
        const std::string plain = without_wrappers(name);
        if (const auto& first = stored_names.try_emplace(plain, name).first->second; first != name)
          fail("{} has two tensors for one place: {} and {}", folder_.name, printable(first),
               printable(name));
        checkpoint[plain] = stored_source(tensor, row_bytes, {shard, &shard->file});
      }
    }
    return checkpoint;
  }

  const Folder& folder_;
  std::vector<fs::path> files_;
};

}  // namespace

Model read_folder(const Folder& folder, const LoadOptions& options) {
  return FolderReader(folder).read(options);
}

std::vector<fs::path> files_to_read(const Folder& folder) { return FolderReader(folder).list_files(); }

ModelText read_folder_text(const Folder& folder) { return FolderReader(folder).read_text_alone(); }

}  // namespace attn_run
