#include "folder.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "adapter.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "defaults.h"
#include "families.h"
#include "pipeline_files.h"
#include "text_files.h"
#include "text_half.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

class FolderReader {
 public:
  explicit FolderReader(const ModelFolders& folders)
      : folders_(folders), base_(folders.base, files_), text_(folders.text, files_) {}

  Model read(const LoadOptions& options) {
    const SettingsFile config = model_config();
    const std::optional<Adapter> adapter = read_adapter();
    const Architecture architecture = architecture_of(config, adapter);
    GenerationDefaults defaults = read_defaults(config);
    const std::set<std::string> weights_in = weight_files(config);
    TextFiles text_in = text_files(config);
    const PipelineFiles pipeline = pipeline_files(architecture, text_in);
    text_in.lower_case = pipeline.lower_case();
    const ModelText text = read_text_files(text_in, architecture.config.vocabulary);
    settle_defaults(defaults, text.tokenizer, text.prompts.format(), architecture.config.vocabulary);

    // Last, so that a cache which has the weights has all the rest.
    Checkpoint checkpoint = text_tensors(base_.tensors(weights_in));
    const std::string name = base_.name() + (adapter ? " with the adapter " + folders_.adapter->name : "");
    Weights weights = in_context(name, [&] {
      check_biases(JsonObject(config.json), checkpoint);
      if (adapter) adapter->apply(architecture, checkpoint, options.compute);
      return pack_weights(architecture, checkpoint, options);
    });
    pipeline.add_tensors(weights.store);
    Model model{base_.name(), std::move(weights), text.tokenizer, text.prompts, defaults, files_};
    model.pipeline = pipeline.text();
    return model;
  }

  ModelText read_text_alone() {
    return read_text_files(text_files(text_half_of(base_.settings_file("config.json"))), std::nullopt);
  }

  std::vector<fs::path> list_files() {
    const SettingsFile config = model_config();
    // No weights are downloaded for a model that cannot run.
    const Architecture architecture = architecture_of(config, read_adapter());
    read_defaults(config);
    const std::set<std::string> weights_in = weight_files(config);
    pipeline_files(architecture, text_files(config));
    for (const std::string& file : weights_in) base_.fetch(file);
    return files_;
  }

 private:
  SettingsFile model_config() {
    base_.require("config.json",
                  "Give the folder that holds it beside model.safetensors.\nFor a GGUF file, name the file "
                  "itself: FOLDER/file.gguf, or org/name:file.gguf on the Hub.");
    return text_half_of(base_.settings_file("config.json"));
  }

  static SettingsFile text_half_of(const SettingsFile& config) {
    return {config.name, in_context(config.name, [&] { return text_config(config.json); })};
  }

  std::optional<Adapter> read_adapter() {
    if (!folders_.adapter) return std::nullopt;
    return Adapter(FolderFiles(*folders_.adapter, files_));
  }

  static Architecture architecture_of(const SettingsFile& config, const std::optional<Adapter>& adapter) {
    return adapter ? adapter->architecture_from(config) : config.read(read_architecture);
  }

  GenerationDefaults read_defaults(const SettingsFile& config) {
    if (!base_.has("generation_config.json")) return config.read(read_generation_defaults);
    GenerationDefaults defaults =
        base_.settings_file("generation_config.json").read(read_generation_defaults);
    if (defaults.end_tokens.empty())
      defaults.end_tokens =
          config.read([](const JsonObject& settings) { return read_token_ids(settings, "eos_token_id"); });
    return defaults;
  }

  TextFiles text_files(const SettingsFile& config) {
    TextFiles files{.config = config, .tokenizer_config = text_.settings_file("tokenizer_config.json")};
    if (text_.name() != base_.name() && !files.tokenizer_config.json.contains("tokenizer_class") &&
        text_.has("config.json"))
      files.tokenizers_model = text_.settings_file("config.json");
    // This key took the place of two files, and transformers reads those only without it.
    if (!files.tokenizer_config.json.contains("added_tokens_decoder")) {
      files.special_tokens_map = text_.settings_file("special_tokens_map.json");
      files.added_tokens = text_.settings_file("added_tokens.json");
    }
    files.chat_template = text_.text_file("chat_template.jinja");
    if (files.chat_template)
      files.tool_template = text_.text_file("additional_chat_templates/tool_use.jinja");
    if (text_.has("tokenizer.json")) {
      files.tokenizer = text_.fetch("tokenizer.json");
    } else if (text_.has("vocab.txt")) {
      files.tokenizer = text_.fetch("vocab.txt");
    } else if (text_.has("vocab.json") && text_.has("merges.txt")) {
      files.tokenizer = text_.fetch("vocab.json");
      files.merges = text_.fetch("merges.txt");
    } else {
      fail(
          "{} has no tokenizer.json, vocab.txt, or vocab.json with merges.txt. Name a model that has the "
          "same tokenizer with `tokenizer`.\nOr make one with transformers: "
          "AutoTokenizer.from_pretrained(M).save_pretrained(M).",
          text_.name());
    }
    return files;
  }

  // sentence-transformers saves an adapter with modules of its own, which go first.
  PipelineFiles pipeline_files(const Architecture& architecture, const TextFiles& text) {
    std::vector<FolderFiles> places;
    if (folders_.adapter) places.emplace_back(*folders_.adapter, files_);
    places.push_back(base_);
    return {places, architecture, text};
  }

  static std::string file_named(std::string_view key, const Json& file) {
    if (!file.is_string() || fs::path(file.get<std::string>()).has_parent_path())
      fail("{} names {}, which is not a file in this folder", key, excerpt(file));
    return file.get<std::string>();
  }

  std::set<std::string> shards_in(const std::string& index) {
    std::set<std::string> shards;
    base_.settings_file(index).read([&](const JsonObject& settings) {
      for (const Json& file : settings.need_child("weight_map").json())
        shards.insert(file_named("weight_map", file));
    });
    for (const std::string& shard : shards)
      base_.require(shard, "Its index lists that shard; download it again.");
    return shards;
  }

  std::set<std::string> weight_files(const SettingsFile& config) {
    if (const Json* named = JsonObject(config.json).raw("transformers_weights")) {
      const std::string file =
          in_context(config.name, [&] { return file_named("transformers_weights", *named); });
      base_.require(file, "config.json names it as transformers_weights.");
      return file.ends_with(".index.json") ? shards_in(file) : std::set{file};
    }
    if (base_.has("model.safetensors")) return {"model.safetensors"};
    if (base_.has("model.safetensors.index.json")) return shards_in("model.safetensors.index.json");
    if (base_.has("pytorch_model.bin") || base_.has("pytorch_model.bin.index.json")) {
      fail(
          "{} has its weights only as pytorch_model.bin, a pickle, which attn-run does not open.\n"
          "Save them as safetensors with transformers: "
          "AutoModelForCausalLM.from_pretrained(M).save_pretrained(FOLDER).",
          base_.name());
    }
    fail("{} has no model.safetensors. Download the weights too.", base_.name());
  }

  const ModelFolders& folders_;
  std::vector<fs::path> files_;
  FolderFiles base_;
  FolderFiles text_;
};

}  // namespace

Model read_folders(const ModelFolders& folders, const LoadOptions& options) {
  return FolderReader(folders).read(options);
}

std::vector<fs::path> files_to_read(const ModelFolders& folders) {
  return FolderReader(folders).list_files();
}

ModelText read_folder_text(const ModelFolders& folders) { return FolderReader(folders).read_text_alone(); }

bool has_whole_model(const Folder& folder) {
  constexpr std::array weights{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
                               "pytorch_model.bin.index.json"};
  return folder.has("config.json") && std::ranges::any_of(weights, folder.has);
}

}  // namespace attn_run
