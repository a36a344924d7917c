#include "folder.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/safetensors.h"
#include "defaults.h"
#include "families.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

std::vector<TokenId> read_token_ids(const JsonObject& settings, std::string_view key) {
  const Json* value = settings.raw(key);
  if (value == nullptr || *value == -1) return {};
  const auto ids =
      value->is_array() ? settings.need<std::vector<size_t>>(key) : std::vector{settings.need<size_t>(key)};
  if (std::ranges::any_of(ids, [](size_t id) { return !std::in_range<TokenId>(id); }))
    fail("{} is {}, which is too large for a token", key, excerpt(*value));
  return {ids.begin(), ids.end()};
}

void read_generation_config(const JsonObject& settings, GenerationDefaults& defaults) {
  if (auto ids = read_token_ids(settings, "eos_token_id"); !ids.empty()) defaults.end_tokens = ids;
  defaults.temperature = settings.get("do_sample", false) ? settings.get("temperature", 1.0) : 0;
  defaults.top_k = settings.get<size_t>("top_k", 0);
  defaults.top_p = settings.get("top_p", 1.0);
  defaults.min_p = settings.get("min_p", 0.0);
  defaults.repetition_penalty = settings.get("repetition_penalty", 1.0);
  for (const char* key : {"num_beams", "typical_p"}) settings.allow_only(key, 1);
  for (const char* key :
       {"no_repeat_ngram_size", "min_length", "min_new_tokens", "epsilon_cutoff", "eta_cutoff"})
    settings.allow_only(key, 0);
  for (const char* key :
       {"bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "stop_strings"}) {
    settings.allow_only(key, Json::array());
  }
}

void read_special_tokens(const JsonObject& settings, PromptFormat& format) {
  for (const char* key : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
    const Json* value = settings.raw(key);
    if (value == nullptr) continue;
    format.special_tokens.try_emplace(key, value->is_object()
                                               ? settings.child(key)->need<std::string>("content")
                                               : settings.need<std::string>(key));
  }
}

// One template, or a list of named ones.
std::string read_chat_template(const JsonObject& settings) {
  const Json* value = settings.raw("chat_template");
  if (value == nullptr || !value->is_array()) return settings.get<std::string>("chat_template", "");
  for (const Json& entry : *value) {
    if (JsonObject(entry).need<std::string>("name") == "default")
      return JsonObject(entry).need<std::string>("template");
  }
  settings.refuse("chat_template", "a list only if it has a template named default");
}

class FolderReader {
 public:
  explicit FolderReader(const Folder& folder) : folder_(folder) {}

  Model read(const Compute& compute) {
    Architecture architecture;
    GenerationDefaults defaults;
    require("config.json",
            "Give the folder that holds it beside model.safetensors.\nFor a GGUF file, name the file itself: "
            "FOLDER/file.gguf, or org/name:file.gguf on the Hub.");
    with_settings("config.json", [&](const JsonObject& settings) {
      architecture = read_architecture(settings);
      defaults.end_tokens = read_token_ids(settings, "eos_token_id");
    });
    with_settings("generation_config.json",
                  [&](const JsonObject& settings) { read_generation_config(settings, defaults); });
    const std::set<std::string> weights_in = weight_files();
    const ModelText text = read_text_files(architecture.config.vocabulary);
    settle_defaults(defaults, text.tokenizer, text.prompts.format(), architecture.config.vocabulary);

    // Last, so that a cache which has the weights has all the rest.
    const Checkpoint checkpoint = open_checkpoint(weights_in);
    Weights weights =
        in_context(folder_.name, [&] { return pack_weights(architecture, checkpoint, compute); });
    return {folder_.name, std::move(weights), text.tokenizer, text.prompts, defaults, files_};
  }

  // With no `vocabulary`, the tokenizer's.
  ModelText read_text_files(std::optional<size_t> vocabulary) {
    PromptFormat format;
    with_settings("tokenizer_config.json", [&](const JsonObject& settings) {
      read_special_tokens(settings, format);
      format.chat_template = read_chat_template(settings);
    });
    with_settings("special_tokens_map.json",
                  [&](const JsonObject& settings) { read_special_tokens(settings, format); });
    if (folder_.has("chat_template.jinja")) format.chat_template = read_text(fetch("chat_template.jinja"));
    require("tokenizer.json",
            "Make one with transformers: AutoTokenizer.from_pretrained(M).save_pretrained(M).");
    const Tokenizer tokenizer = Tokenizer::from_json(fetch("tokenizer.json"));
    // GPT-2 names its BOS only by id.
    with_settings("config.json", [&](const JsonObject& settings) {
      for (const TokenId id : read_token_ids(settings, "bos_token_id")) {
        if (!tokenizer.spelling(id).empty())
          format.special_tokens.try_emplace("bos_token", tokenizer.spelling(id));
      }
    });
    return {tokenizer, PromptBuilder(tokenizer, format, vocabulary.value_or(tokenizer.size()))};
  }

 private:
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

  // Does nothing if the file is absent.
  void with_settings(const std::string& file, const std::function<void(const JsonObject&)>& use) {
    if (!folder_.has(file)) return;
    const Json json = read_json(fetch(file));
    in_context((fs::path(folder_.name) / file).string(), [&] { use(JsonObject(json)); });
  }

  std::set<std::string> weight_files() {
    if (folder_.has("model.safetensors")) return {"model.safetensors"};
    std::set<std::string> shards;
    with_settings("model.safetensors.index.json", [&](const JsonObject& settings) {
      if (!settings.child("weight_map")) fail("weight_map is missing");
      for (const Json& file : *settings.raw("weight_map")) {
        if (!file.is_string() || fs::path(file.get<std::string>()).has_parent_path()) {
          fail("weight_map names {}, which is not a file in this folder", excerpt(file));
        }
        shards.insert(file.get<std::string>());
      }
    });
    if (!shards.empty()) return shards;
    if (folder_.has("pytorch_model.bin") || folder_.has("pytorch_model.bin.index.json")) {
      fail(
          "{} has its weights only as pytorch_model.bin, a pickle, which attn-run does not open.\n"
          "Save them as safetensors with transformers: "
          "AutoModelForCausalLM.from_pretrained(M).save_pretrained(FOLDER).",
          folder_.name);
    }
    fail("{} has no model.safetensors. Download the weights too.", folder_.name);
  }

  Checkpoint open_checkpoint(const std::set<std::string>& files) {
    Checkpoint checkpoint;
    for (const std::string& file : files) {
      require(file, "Its index lists that shard; download it again.");
      const Safetensors& shard = shards_.emplace_back(open_safetensors(fetch(file)));
      for (const auto& [name, tensor] : shard.tensors) {
        const size_t row_bytes = (tensor.shape.empty() ? 1 : tensor.shape.back()) * size_of(tensor.type);
        checkpoint[name] = stored_source(tensor, row_bytes, shard.file);
      }
    }
    return checkpoint;
  }

  const Folder& folder_;
  std::vector<fs::path> files_;
  std::deque<Safetensors> shards_;
};

}  // namespace

Model read_folder(const Folder& folder, const Compute& compute) { return FolderReader(folder).read(compute); }

ModelText read_folder_text(const Folder& folder) {
  return FolderReader(folder).read_text_files(std::nullopt);
}

}  // namespace attn_run
