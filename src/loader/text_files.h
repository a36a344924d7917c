#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

// One of a folder's JSON files. If it is absent, it is an empty object.
struct SettingsFile {
  std::string name;
  Json json = Json::object();

  // What `use` makes of it. The file's name leads any Error.
  template <class Use>
  auto read(Use&& use) const {
    return in_context(name, [&] { return use(JsonObject(json)); });
  }
};

// All that a folder says about tokens and chats.
struct TextFiles {
  SettingsFile config;
  SettingsFile tokenizer_config;
  std::optional<SettingsFile> tokenizers_model = {};  // config.json beside a tokenizer from another folder
  SettingsFile special_tokens_map = {};
  SettingsFile added_tokens = {};
  std::optional<std::string> chat_template = std::nullopt;
  std::optional<std::string> tool_template = std::nullopt;
  std::filesystem::path tokenizer = {};  // tokenizer.json, or else vocab.json or vocab.txt
  std::filesystem::path merges = {};     // beside vocab.json
  bool lower_case = false;               // sentence-transformers' do_lower_case
};

// With no `vocabulary`, the tokenizer's.
ModelText read_text_files(const TextFiles& files, std::optional<size_t> vocabulary);

}  // namespace attn_run
