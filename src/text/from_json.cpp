#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "attn_run/base/base64.h"
#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/json_object.h"
#include "attn_run/text/tokenizer.h"
#include "dialects.h"
#include "frame.h"
#include "table_builder.h"
#include "tokenizer_file.h"

namespace attn_run {
namespace text {
namespace {

// Old files do not name it.
std::string model_type(const JsonObject& model) {
  const Json vocabulary = model.json().value("vocab", Json());
  const bool has_merges = model.json().value("merges", Json()).is_array();
  const char* evident = vocabulary.is_array()                        ? "Unigram"
                        : model.mentions("max_input_chars_per_word") ? "WordPiece"
                                                                     : "BPE";
  const auto type = model.get<std::string>("type", evident);
  if (type != "BPE" && type != "WordPiece" && type != "Unigram")
    model.refuse("type", "BPE, WordPiece, Unigram");
  if (!(type == "Unigram" ? vocabulary.is_array() : vocabulary.is_object()) || (type == "BPE" && !has_merges))
    fail("the model lacks the \"vocab\"{} that {} needs", type == "BPE" ? " or \"merges\"" : "", type);
  if (type != "BPE" && has_merges) fail("the model has \"merges\", but {} has no use for them", type);
  if (type == "BPE") {
    model.allow_only("dropout", 0);
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) model.allow_only(key, "");
  }
  return type;
}

// The file's added tokens, and after them any that `changes` brings.
std::vector<AddedToken> added_tokens(std::span<const Json> entries, const TokenizerChanges& changes) {
  std::vector<AddedToken> tokens;
  std::map<std::string, size_t> places;
  std::set<size_t> ids;
  for (const Json& json : entries) {
    const JsonObject entry(json, "added_tokens.");
    AddedToken token = AddedToken::from_json(entry);
    token.id = entry.find<size_t>("id");
    if (token.id) ids.insert(*token.id);
    places[token.content] = tokens.size();
    tokens.push_back(std::move(token));
  }
  const auto add = [&](const AddedToken& token) {
    const bool is_new = !token.content.empty() && places.try_emplace(token.content, tokens.size()).second;
    if (is_new) tokens.push_back(token);
  };
  for (const AddedToken& token : changes.replacing) {
    if (const auto place = places.find(token.content); place != places.end()) {
      AddedToken& known = tokens[place->second];
      const std::optional<size_t> id = known.id;
      known = token;
      known.id = id;
    }
    add(token);
  }
  for (const AddedToken& token : changes.if_absent) {
    if (!token.id || !ids.contains(*token.id)) add(token);
  }
  for (const std::string& content : changes.special) {
    if (places.contains(content)) tokens[places[content]].special = true;
  }
  return tokens;
}

// transformers numbers the tokens from other files itself, so their own ids serve only to find a clash.
void add_added_token(const AddedToken& token, bool keeps_id, TableBuilder& builder) {
  uint64_t id = builder.find(token.content);
  if (id == no_token) {
    if (!keeps_id && token.id && builder.is_taken(*token.id)) {
      fail(
          "id {} is not {} here, as tokenizer_config.json or added_tokens.json has it. Make the files agree.",
          *token.id, excerpt(token.content));
    }
    id = keeps_id ? token.id.value_or(builder.size()) : builder.size();
  }
  builder.set_token(id, token.content,
                    {.added = true,
                     .special = token.special,
                     .normalized = token.normalized,
                     .single_word = token.single_word,
                     .lstrip = token.lstrip,
                     .rstrip = token.rstrip});
}

void set_prefix_space(Json& rule, bool add) {
  if (!rule.is_structured()) return;
  if (rule.contains("type") && rule["type"] == "ByteLevel") rule["add_prefix_space"] = add;
  for (Json& inner : rule) set_prefix_space(inner, add);
}

// A Precompiled normalizer's table moves out of the rules, which are parsed each time that a model opens.
void take_character_map(Json& rule, std::string& table) {
  if (!rule.is_structured()) return;
  if (rule.contains("type") && rule["type"] == "Precompiled") {
    if (!table.empty()) fail("there is more than one Precompiled normalizer");
    table = from_base64(JsonObject(rule, "normalizer.").need<std::string>("precompiled_charsmap"));
    if (table.empty()) fail("the normalizer's precompiled_charsmap is not base64");
    rule.erase("precompiled_charsmap");
  }
  for (Json& inner : rule) take_character_map(inner, table);
}

void add_model(const TokenizerFile& file, const JsonObject& model, TableBuilder& builder) {
  for (const auto& [spelling, id] : file.vocabulary) builder.set_token(id, spelling, {.in_model = true});
  for (const auto& [first, second] : file.merges) {
    if (second) {
      builder.add_merge(first, *second);
    } else if (!first.starts_with("#version")) {
      builder.add_merge(first);
    }
  }
  builder.scores = file.scores;
  builder.options = {.unknown = builder.find(model.get<std::string>("unk_token", "")),
                     .fuse_unknown = model.get("fuse_unk", false),
                     .byte_fallback = model.get("byte_fallback", false),
                     .ignore_merges = model.get("ignore_merges", false)};
  if (const auto id = model.find<size_t>("unk_id"); id && !file.scores.empty()) {
    if (*id >= builder.size()) model.refuse("unk_id", "an id of the vocabulary");
    builder.options.unknown = static_cast<TokenId>(*id);
  }
}

void add_frame(const Frame& single, TableBuilder& builder) {
  std::vector<TokenId>* side = &builder.prefix;
  for (const FrameItem& item : single) {
    if (item.is_text) {
      side = &builder.suffix;
    } else {
      side->push_back(item.id);
    }
  }
}

Json input_rules(const JsonObject& root, const TokenizerChanges& changes, TableBuilder& builder) {
  Json input;
  for (const size_t texts : {1, 2}) {
    Frame frame = read_frame(root.raw("post_processor"), texts, builder);
    for (FrameItem& item : frame) item.type = changes.has_types ? item.type : uint8_t{0};
    for (const FrameItem& item : frame) {
      if (!item.is_text && item.id >= builder.size())
        fail("id {} is to be added to every text, but the vocabulary lacks it", item.id);
    }
    input[texts == 1 ? "single" : "pair"] = frame_to_json(frame);
  }
  for (const std::string_view mask :
       std::initializer_list<std::string_view>{"<mask>", "[MASK]", changes.mask_token}) {
    if (const TokenId id = builder.find(mask); id != no_token) input["mask"] = id;
  }
  const auto truncation = root.child("truncation");
  if (truncation && truncation->get<std::string>("direction", "") == "Left") input["cuts_starts"] = true;
  return input;
}

// Stored blocks must keep their bytes, so BPE tokenizers that opened before pairs did keep none.
bool keeps_input_rules(const Json& rest, const TokenizerChanges& changes) {
  const std::string processor = rest.value("post_processor", Json()).dump();
  return changes.reads_pairs || rest["model"]["type"] != "BPE" ||
         processor.find("\"BertProcessing\"") != std::string::npos ||
         processor.find("\"RobertaProcessing\"") != std::string::npos;
}

std::vector<std::byte> build_tables(const TokenizerFile& file, const TokenizerChanges& changes) {
  Json rest = parse_json(file.rest);
  if (JsonObject(rest).raw("model") == nullptr)
    fail("there is no \"model\", so this is not a tokenizer.json");
  const std::string type = model_type(JsonObject(rest).need_child("model"));
  rest["model"]["type"] = type;
  if (file.vocabulary.empty() && type != "BPE") fail("the vocabulary is empty");
  if (changes.rewrite) changes.rewrite(rest);
  const JsonObject root(rest);
  std::span<const Json> entries;
  if (root.raw("added_tokens") != nullptr) entries = root.need_list("added_tokens");
  const std::vector<AddedToken> added = added_tokens(entries, changes);

  TableBuilder builder(file.vocabulary.size() + added.size());
  add_model(file, root.need_child("model"), builder);
  for (size_t i = 0; i < added.size(); ++i) add_added_token(added[i], i < entries.size(), builder);
  add_frame(read_frame(root.raw("post_processor"), 1, builder), builder);

  Json rules;
  for (const char* key : {"normalizer", "pre_tokenizer", "decoder"}) rules[key] = rest.value(key, Json());
  if (changes.add_prefix_space) set_prefix_space(rules["pre_tokenizer"], *changes.add_prefix_space);
  take_character_map(rules["normalizer"], builder.character_map);
  if (type != "BPE") rules["model"] = rest["model"];
  if (type != "BPE" && changes.cleans_up_spaces) rules["clean_up_spaces"] = true;
  if (keeps_input_rules(rest, changes)) rules["input"] = input_rules(root, changes, builder);
  return builder.finish(rules.dump());
}

void read_part(const std::filesystem::path& path, void (*read)(std::string_view, TokenizerFile&),
               TokenizerFile& file) {
  constexpr size_t max_bytes = 32'000'000;
  const std::string text = read_text(path, max_bytes);
  in_context(input_name(path), [&] { read(text, file); });
}

}  // namespace
}  // namespace text

AddedToken AddedToken::from_json(const JsonObject& entry, bool special) {
  special = entry.get("special", special);
  return {.content = entry.need<std::string>("content"),
          .special = special,
          .normalized = entry.get("normalized", !special),
          .single_word = entry.get("single_word", false),
          .lstrip = entry.get("lstrip", false),
          .rstrip = entry.get("rstrip", false)};
}

Tokenizer Tokenizer::from_json(const std::filesystem::path& path, const TokenizerChanges& changes) {
  const std::string json = read_text(path);
  return in_context(input_name(path),
                    [&] { return from_block(text::build_tables(text::read_tokenizer_json(json), changes)); });
}

Tokenizer Tokenizer::from_merges(const std::filesystem::path& vocabulary, const std::filesystem::path& merges,
                                 std::string_view dialect, const TokenizerChanges& changes) {
  Json rest = parse_json(text::byte_level_rules(text::dialect_named(dialect)));
  rest["model"] = parse_json(R"({"type": "BPE", "vocab": {}, "merges": []})");
  text::TokenizerFile file{.rest = rest.dump()};
  text::read_part(vocabulary, text::read_vocabulary_json, file);
  text::read_part(merges, text::read_merge_lines, file);
  return in_context(input_name(vocabulary), [&] { return from_block(text::build_tables(file, changes)); });
}

Tokenizer Tokenizer::from_word_pieces(const std::filesystem::path& vocabulary,
                                      const TokenizerChanges& changes) {
  text::TokenizerFile file{.rest = R"({"model": {"type": "WordPiece", "vocab": {}}})"};
  text::read_part(vocabulary, text::read_vocabulary_lines, file);
  return in_context(input_name(vocabulary), [&] { return from_block(text::build_tables(file, changes)); });
}

}  // namespace attn_run
