#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/json_object.h"
#include "attn_run/text/tokenizer.h"
#include "table_builder.h"

namespace attn_run {
namespace text {
namespace {

struct TokenizerFile {
  struct Merge {
    std::string first;  // "left right", if there is no second
    std::optional<std::string> second;
  };

  std::vector<std::pair<std::string, uint64_t>> vocabulary;
  std::vector<Merge> merges;
  std::string rest;  // JSON text, in which model.vocab and model.merges are empty
};

// Takes the two large parts straight from parser events, and copies everything else.
class Reader final : public nlohmann::json_sax<Json> {
 public:
  explicit Reader(TokenizerFile& file) : file_(file) {}

  bool null() override { return copy(nullptr); }
  bool boolean(bool value) override { return copy(value); }
  bool number_integer(int64_t value) override { return copy(value); }
  bool number_float(double value, const std::string& /*text*/) override { return copy(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open('{', "vocab", Part::vocabulary); }
  bool start_array(size_t /*size*/) override { return open('[', "merges", Part::merges); }
  bool end_object() override { return close('}'); }
  bool end_array() override { return close(']'); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(std::string& name) override {
    if (depth_ == 1) in_model_ = name == "model";
    if (part_ == Part::rest) file_.rest += Json(name).dump() + ':';
    key_ = name;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (part_ != Part::vocabulary) return copy(value);
    file_.vocabulary.emplace_back(key_, value);
    return true;
  }

  bool string(std::string& value) override {
    if (part_ == Part::merges) {
      file_.merges.push_back({value});
    } else if (part_ == Part::merge_pair) {
      pair_.push_back(value);
    } else {
      copy(value);
    }
    return true;
  }

 private:
  enum class Part { rest, vocabulary, merges, merge_pair };

  [[noreturn]] void fail_entry() const {
    if (part_ == Part::vocabulary) fail("the id of the token {} is not a whole number", excerpt(key_));
    fail("merge {} is not a pair of tokens", with_commas(file_.merges.size() + 1));
  }

  bool copy(const Json& value) {
    if (part_ != Part::rest) fail_entry();
    file_.rest += value.dump() + ',';
    return true;
  }

  // `part` starts here if this is the model's member `name`.
  bool open(char bracket, std::string_view name, Part part) {
    if (part_ == Part::merges && bracket == '[') {
      part_ = Part::merge_pair;
      return true;
    }
    if (part_ != Part::rest) fail_entry();
    if (depth_++ == 2 && in_model_ && key_ == name) part_ = part;
    file_.rest += bracket;
    return true;
  }

  bool close(char bracket) {
    if (part_ == Part::merge_pair) {
      if (pair_.size() != 2) fail_entry();
      file_.merges.push_back({std::move(pair_[0]), std::move(pair_[1])});
      pair_.clear();
      part_ = Part::merges;
      return true;
    }
    part_ = Part::rest;
    --depth_;
    if (file_.rest.ends_with(',')) file_.rest.pop_back();
    file_.rest += {bracket, ','};
    return true;
  }

  TokenizerFile& file_;
  Part part_ = Part::rest;
  size_t depth_ = 0;
  bool in_model_ = false;
  std::string key_;
  std::vector<std::string> pair_;
};

TokenizerFile read_parts(std::string_view json) {
  TokenizerFile file;
  Reader reader(file);
  if (!Json::sax_parse(json, &reader)) parse_json(json);  // It throws, with the place and the cause.
  file.rest.pop_back();
  return file;
}

void check_model(const JsonObject& model) {
  if (model.get<std::string>("type", "BPE") != "BPE") model.refuse("type", "BPE");
  if (!model.json().value("vocab", Json()).is_object() || !model.json().value("merges", Json()).is_array()) {
    fail("the model lacks \"vocab\" or \"merges\". Only BPE is supported.");
  }
  model.allow_only("dropout", 0);
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) model.allow_only(key, "");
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

TokenId id_in(const Json& value) {
  if (!value.is_number_unsigned() || value >= no_token)
    fail("found {}; expected a token's id", excerpt(value));
  return value.get<TokenId>();
}

void add_template(const JsonObject& rule, TableBuilder& builder) {
  constexpr size_t max_ids = 1024;
  std::vector<TokenId> ids;
  size_t texts = 0;
  for (const Json& item : rule.need_list("single")) {
    if (item.contains("Sequence")) {
      builder.prefix.insert(builder.prefix.begin(), ids.begin(), ids.end());
      ids.clear();
      ++texts;
      continue;
    }
    const auto name = JsonObject(item).need_child("SpecialToken").need<std::string>("id");
    for (const Json& id : rule.need_child("special_tokens").need_child(name).need_list("ids"))
      ids.push_back(id_in(id));
    if (builder.prefix.size() + ids.size() + builder.suffix.size() > max_ids) {
      fail("the post_processor adds more tokens than the limit of {}", max_ids);
    }
  }
  if (texts != 1) fail("the post_processor's template holds the text {} times; expected once", texts);
  builder.suffix.insert(builder.suffix.end(), ids.begin(), ids.end());
}

void add_post_processor(const Json& json, TableBuilder& builder) {
  const JsonObject rule(json, "post_processor.");
  const auto type = rule.need<std::string>("type");
  if (type == "Sequence") {
    for (const Json& inner : rule.need_list("processors")) add_post_processor(inner, builder);
  } else if (type == "TemplateProcessing") {
    add_template(rule, builder);
  } else if (type != "ByteLevel") {  // That one changes only offsets.
    rule.refuse("type", "TemplateProcessing, ByteLevel, Sequence");
  }
}

ModelOptions model_options(const JsonObject& model, TableBuilder& builder) {
  return {.unknown = builder.find(model.get<std::string>("unk_token", "")),
          .fuse_unknown = model.get("fuse_unk", false),
          .byte_fallback = model.get("byte_fallback", false),
          .ignore_merges = model.get("ignore_merges", false)};
}

std::vector<std::byte> build_tables(std::string_view json, const TokenizerChanges& changes) {
  const TokenizerFile file = read_parts(json);
  const Json rest = parse_json(file.rest);
  const JsonObject root(rest);
  if (root.raw("model") == nullptr) fail("there is no \"model\", so this is not a tokenizer.json");
  const JsonObject model = root.need_child("model");
  check_model(model);
  std::span<const Json> entries;
  if (root.raw("added_tokens") != nullptr) entries = root.need_list("added_tokens");
  const std::vector<AddedToken> added = added_tokens(entries, changes);

  TableBuilder builder(file.vocabulary.size() + added.size());
  for (const auto& [spelling, id] : file.vocabulary) builder.set_token(id, spelling, {.in_model = true});
  for (const auto& [first, second] : file.merges) {
    if (second) {
      builder.add_merge(first, *second);
    } else if (!first.starts_with("#version")) {
      builder.add_merge(first);
    }
  }
  builder.options = model_options(model, builder);
  for (size_t i = 0; i < added.size(); ++i) add_added_token(added[i], i < entries.size(), builder);
  if (const Json* rule = root.raw("post_processor")) add_post_processor(*rule, builder);

  Json rules;
  for (const char* key : {"normalizer", "pre_tokenizer", "decoder"}) rules[key] = rest.value(key, Json());
  if (changes.add_prefix_space) set_prefix_space(rules["pre_tokenizer"], *changes.add_prefix_space);
  return builder.finish(rules.dump());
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
  return in_context(input_name(path), [&] { return from_block(text::build_tables(json, changes)); });
}

}  // namespace attn_run
