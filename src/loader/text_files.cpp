// transformers spreads a tokenizer over several files. tokenizer.json has the vocabulary and the rules; the
// rest add tokens, give some a role such as eos_token, and hold the chat template. This puts them together
// with transformers' precedence.
#include "text_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <vector>

#include "defaults.h"
#include "tokenizer_classes.h"

namespace attn_run {
namespace {

// In the order in which transformers gives ids to those that the vocabulary lacks.
constexpr std::array<std::string_view, 7> standard_roles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                         "pad_token", "cls_token", "mask_token"};
// Any other role is kept only if the chat template uses it, so that it does not change the model's hash.
constexpr std::array<std::string_view, 4> kept_roles{"bos_token", "eos_token", "unk_token", "pad_token"};

std::string text_setting(const SettingsFile& file, std::string_view key) {
  return file.read([&](const JsonObject& settings) { return settings.get<std::string>(key, ""); });
}

const SettingsFile& tokenizers_config(const TextFiles& files) {
  return files.tokenizers_model ? *files.tokenizers_model : files.config;
}

// Empty if no file names one.
std::string named_class(const TextFiles& files) {
  const std::string name = text_setting(files.tokenizer_config, "tokenizer_class");
  return name.empty() ? text_setting(tokenizers_config(files), "tokenizer_class") : name;
}

TokenizerClass class_of(const TextFiles& files) {
  return tokenizer_class(named_class(files), text_setting(tokenizers_config(files), "model_type"));
}

// Whether the model could take token types, but transformers' tokenizer would give it none.
bool withholds_types(const TextFiles& files) {
  if (files.config.read([](const JsonObject& config) { return config.get<size_t>("type_vocab_size", 0); }) <
      2)
    return false;
  const auto inputs = files.tokenizer_config.read([](const JsonObject& settings) {
    return settings.find<std::vector<std::string>>("model_input_names");
  });
  if (inputs) return std::ranges::count(*inputs, "token_type_ids") == 0;
  const std::string name = named_class(files);
  return name == "PreTrainedTokenizerFast" || name == "TokenizersBackend" || name.starts_with("DistilBert");
}

// The special tokens that the files name.
struct NamedTokens {
  // In order of mention. A role that is given as null has no content.
  nlohmann::ordered_map<std::string, AddedToken> roles;
  std::vector<AddedToken> unnamed;

  // A later file beats an earlier one.
  void read(const JsonObject& settings) {
    for (const auto& [key, value] : settings.json().items()) {
      const bool is_standard = std::ranges::count(standard_roles, key) > 0;
      const bool is_token = value.is_string() || value.contains("content");
      if (is_standard || (key.ends_with("_token") && is_token)) roles[key] = token_in(key, value);
    }
    const Json* extra = settings.raw("extra_special_tokens");
    if (extra != nullptr && extra->is_object()) {
      for (const auto& [key, value] : extra->items()) roles[key] = token_in(key, value);
    }
    // The second name is the older.
    if (extra != nullptr && extra->is_array() && !extra->empty()) {
      read_list(settings, "extra_special_tokens");
    } else if (unnamed.empty() && settings.raw("additional_special_tokens") != nullptr) {
      read_list(settings, "additional_special_tokens");
    }
  }

  // For the roles that no file mentions.
  void assume(const TokenizerClass& kind) {
    const Json assumed = parse_json(kind.roles);
    for (const auto& [role, content] : assumed.items()) roles.emplace(role, token_in(role, content));
  }

  // Empty if none has the role.
  std::string token_of(const std::string& role) const {
    const auto found = roles.find(role);
    return found != roles.end() ? found->second.content : "";
  }

  std::vector<AddedToken> in_order() const {
    std::vector<AddedToken> tokens;
    for (const std::string_view role : standard_roles) {
      if (const auto found = roles.find(std::string(role)); found != roles.end())
        tokens.push_back(found->second);
    }
    for (const auto& [role, token] : roles) tokens.push_back(token);
    tokens.insert(tokens.end(), unnamed.begin(), unnamed.end());
    return tokens;
  }

 private:
  static AddedToken token_in(const std::string& key, const Json& value) {
    if (value.is_null()) return {};
    if (value.is_string()) return {.content = value.get<std::string>(), .special = true};
    return in_context(key, [&] { return AddedToken::from_json(JsonObject(value), true); });
  }

  void read_list(const JsonObject& settings, const std::string& key) {
    for (const Json& value : settings.need_list(key)) unnamed.push_back(token_in(key, value));
  }
};

// added_tokens_decoder: {"49152": {"content": "<tool>", ...}}
std::vector<AddedToken> read_decoder(const JsonObject& settings) {
  std::vector<AddedToken> tokens;
  const auto decoder = settings.child("added_tokens_decoder");
  if (!decoder) return tokens;
  for (const auto& [key, entry] : decoder->json().items()) {
    size_t id = 0;
    if (key.empty() ||
        std::from_chars(key.data(), key.data() + key.size(), id).ptr != key.data() + key.size())
      fail("added_tokens_decoder has the key {}, but its keys must be ids", excerpt(key));
    tokens.push_back(AddedToken::from_json(JsonObject(entry, "added_tokens_decoder." + key + ".")));
    tokens.back().id = id;
  }
  std::ranges::stable_sort(tokens, {}, &AddedToken::id);
  return tokens;
}

// added_tokens.json: {"<tool>": 49152}
std::vector<AddedToken> read_added_tokens(const JsonObject& ids, const std::vector<AddedToken>& named) {
  std::vector<AddedToken> tokens;
  for (const auto& [content, id] : ids.json().items()) {
    if (!id.is_number_unsigned())
      fail("the id of {} is {}, but must be a whole number", excerpt(content), excerpt(id));
    const bool special = std::ranges::find(named, content, &AddedToken::content) != named.end();
    tokens.push_back(
        {.content = content, .id = id.get<size_t>(), .special = special, .normalized = !special});
  }
  std::ranges::stable_sort(tokens, {}, &AddedToken::id);
  return tokens;
}

bool has_rules(const TextFiles& files) { return files.tokenizer.filename() == "tokenizer.json"; }

// Whether the model's head gives labels, of a text or of a pair.
bool classifies(const JsonObject& config) {
  return std::ranges::any_of(
      config.get<std::vector<std::string>>("architectures", {}),
      [](const std::string& name) { return name.ends_with("SequenceClassification"); });
}

// What the settings change in a tokenizer's rules.
void rewrite_rules(const TextFiles& files, const NamedTokens& named, const TokenizerClass& kind, Json& file) {
  const TokenOfRole token_of = [&](const std::string& role) { return named.token_of(role); };
  files.tokenizer_config.read([&](const JsonObject& settings) {
    if (kind.is_encoders()) {
      rebuild_rules(kind, settings, token_of, file);
    } else if (!has_rules(files)) {
      const auto framed = [&](std::string_view text, std::string_view type) {
        const auto adds = [&](const std::string& role) {
          return settings.get("add_" + role, false) && !token_of(role).empty();
        };
        return (adds("bos_token") ? fmt::format("bos{} ", type) : "") + fmt::format("{}{}", text, type) +
               (adds("eos_token") ? fmt::format(" eos{}", type) : "");
      };
      file["post_processor"] =
          template_processor(framed("A", ""), framed("A", "") + " " + framed("B", ":1"), token_of);
    }
    if (const auto side = settings.find<std::string>("truncation_side"))
      file["truncation"] = {{"direction", side == "left" ? "Left" : "Right"}};
  });
  if (files.lower_case) {
    Json steps = Json::array({Json{{"type", "Lowercase"}}});
    if (!file["normalizer"].is_null()) steps.push_back(file["normalizer"]);
    file["normalizer"] = {{"type", "Sequence"}, {"normalizers", steps}};
  }
}

Tokenizer open_tokenizer(const TextFiles& files, const TokenizerClass& kind,
                         const TokenizerChanges& changes) {
  if (has_rules(files)) return Tokenizer::from_json(files.tokenizer, changes);
  if (files.merges.empty() && kind.model == "WordPiece")
    return Tokenizer::from_word_pieces(files.tokenizer, changes);
  if (!files.merges.empty() && !kind.dialect.empty())
    return Tokenizer::from_merges(files.tokenizer, files.merges, kind.dialect, changes);
  fail(
      "{} holds no rules for splitting text, and neither tokenizer_class nor model_type says which are "
      "meant.\n"
      "Name a model that has the same tokenizer with `tokenizer`, or set tokenizer_class in "
      "tokenizer_config.json to {}.",
      files.tokenizer.string(),
      files.merges.empty() ? "BertTokenizer or MPNetTokenizer"
                           : "GPT2Tokenizer, GPTNeoXTokenizer, Qwen2Tokenizer or RobertaTokenizer");
}

Tokenizer read_changed_tokenizer(const TextFiles& files, const NamedTokens& named,
                                 const TokenizerClass& kind) {
  const std::vector<AddedToken> special = named.in_order();
  TokenizerChanges changes{.replacing = files.tokenizer_config.read(read_decoder),
                           .if_absent = files.added_tokens.read(
                               [&](const JsonObject& ids) { return read_added_tokens(ids, special); })};
  changes.if_absent.insert(changes.if_absent.end(), special.begin(), special.end());
  for (const auto& [role, token] : named.roles) changes.special.push_back(token.content);
  const std::optional<bool> prefix_space = files.tokenizer_config.read([&](const JsonObject& settings) {
    settings.allow_only("split_special_tokens", false);
    settings.allow_only("fast_tokenizer_files", Json::array());
    changes.cleans_up_spaces = settings.get("clean_up_tokenization_spaces", false);
    return settings.find<bool>("add_prefix_space");
  });
  if (!kind.dialect.empty()) changes.add_prefix_space = prefix_space;
  changes.mask_token = named.token_of("mask_token");
  changes.reads_pairs = files.config.read(has_encoder) || files.config.read(classifies);
  changes.has_types = !withholds_types(files);
  changes.rewrite = [&](Json& file) { rewrite_rules(files, named, kind, file); };

  Tokenizer tokenizer = open_tokenizer(files, kind, changes);
  if (kind.name == "LlamaTokenizer" && prefix_space == false) {
    const std::vector<TokenId> word = tokenizer.encode("a", {.add_special = false});
    if (!word.empty() && tokenizer.bytes(word.front()).starts_with(' ')) {
      fail(
          "{}: add_prefix_space is false, but tokenizer.json adds a space.\nMake them agree with "
          "transformers: AutoTokenizer.from_pretrained(M).save_pretrained(M).",
          files.tokenizer_config.name);
    }
  }
  return tokenizer;
}

// One template, or several with names.
std::map<std::string, std::string> read_templates(const JsonObject& settings) {
  const Json* value = settings.raw("chat_template");
  if (value == nullptr || !value->is_structured())
    return {{"default", settings.get<std::string>("chat_template", "")}};
  std::map<std::string, std::string> templates;
  for (const auto& [name, entry] : value->items()) {
    if (value->is_object()) {
      templates[name] = settings.need_child("chat_template").need<std::string>(name);
    } else {
      const JsonObject named(entry, "chat_template.");
      templates[named.need<std::string>("name")] = named.need<std::string>("template");
    }
  }
  if (!templates.contains("default"))
    settings.refuse("chat_template", "several only if one is named default");
  return templates;
}

// Files of their own beat the config.
PromptFormat read_chat_templates(const TextFiles& files) {
  if (files.chat_template)
    return {.chat_template = *files.chat_template, .tool_template = files.tool_template.value_or("")};
  std::map<std::string, std::string> templates = files.tokenizer_config.read(read_templates);
  return {.chat_template = templates["default"], .tool_template = templates["tool_use"]};
}

PromptFormat read_format(const TextFiles& files, const NamedTokens& named, const TokenizerClass& kind,
                         const Tokenizer& tokenizer) {
  PromptFormat format = read_chat_templates(files);
  format.has_encoder = files.config.read(has_encoder);
  for (const auto& [role, token] : named.roles) {
    if (!token.content.empty() && (format.mentions(role) || std::ranges::count(kept_roles, role) > 0))
      format.special_tokens[role] = token.content;
  }
  const Json assumed = parse_json(kind.roles);
  for (const auto& [role, content] : assumed.items()) {
    if (format.mentions(role) && named.roles.count(role) == 0)
      format.special_tokens[role] = content.get<std::string>();
  }
  // GPT-2 names its BOS only by id. That serves a request for a BOS, but transformers' templates never see
  // it.
  const auto ids =
      files.config.read([](const JsonObject& settings) { return read_token_ids(settings, "bos_token_id"); });
  for (const TokenId id : ids) {
    if (!format.mentions("bos_token") && !tokenizer.spelling(id).empty())
      format.special_tokens.try_emplace("bos_token", tokenizer.spelling(id));
  }
  return format;
}

}  // namespace

ModelText read_text_files(const TextFiles& files, std::optional<size_t> vocabulary) {
  NamedTokens named;
  for (const SettingsFile* file : {&files.tokenizer_config, &files.special_tokens_map})
    file->read([&](const JsonObject& settings) { named.read(settings); });
  const TokenizerClass kind = class_of(files);
  if (kind.is_encoders() || !has_rules(files)) named.assume(kind);
  const Tokenizer tokenizer = read_changed_tokenizer(files, named, kind);
  return {tokenizer, PromptBuilder(tokenizer, read_format(files, named, kind, tokenizer),
                                   vocabulary.value_or(tokenizer.size()))};
}

}  // namespace attn_run
