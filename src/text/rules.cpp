#include "rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"

namespace attn_run::text {
namespace {

// Steps call one another, and each Replace can multiply a text's length.
constexpr size_t max_rules = 32;
constexpr size_t max_growth = 256;

constexpr std::string_view byte_level_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Digits goes by Unicode 17, one version past the patterns.
constexpr std::string_view digit_pattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

std::string type_of(const JsonObject& rule) { return rule.need<std::string>("type"); }

// The rules of one part, such as "normalizer". Each Sequence is opened: its rules are under `key`.
std::vector<JsonObject> rules_in(const JsonObject& root, const std::string& part, std::string_view key) {
  std::vector<JsonObject> rules;
  const auto add = [&](const auto& self, const Json& json) -> void {
    const JsonObject rule(json, part + ".");
    if (type_of(rule) == "Sequence") {
      for (const Json& inner : rule.need_list(key)) self(self, inner);
      return;
    }
    if (rules.size() == max_rules) fail("there are more {} than the limit of {}", key, max_rules);
    rules.push_back(rule);
  };
  if (const auto whole = root.child(part)) add(add, whole->json());
  return rules;
}

Pattern pattern_of(const JsonObject& rule) {
  const JsonObject pattern = rule.need_child("pattern");
  if (const auto regex = pattern.find<std::string>("Regex")) return Pattern::regex(*regex);
  return Pattern::literal(pattern.need<std::string>("String"));
}

Replace replace_of(const JsonObject& rule) { return {pattern_of(rule), rule.need<std::string>("content")}; }

Split::Behavior behavior_of(const JsonObject& rule) {
  const auto name = rule.need<std::string>("behavior");
  if (name == "Removed") return Split::Behavior::removed;
  if (name == "Isolated") return Split::Behavior::isolated;
  if (name == "MergedWithPrevious") return Split::Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Split::Behavior::merged_with_next;
  if (name == "Contiguous") return Split::Behavior::contiguous;
  rule.refuse("behavior", "Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous");
}

// When a Metaspace puts its marker first, if ever.
std::optional<Prepend::When> prepend_scheme(const JsonObject& rule) {
  const auto name = rule.get<std::string>("prepend_scheme", "always");
  if (name == "never" || !rule.get("add_prefix_space", true)) return std::nullopt;
  if (name == "always") return Prepend::When::if_absent;
  if (name == "first") return Prepend::When::if_absent_at_start;
  rule.refuse("prepend_scheme", "always, first, never");
}

Step normalizer_step(const JsonObject& rule, std::string_view character_map) {
  const std::string type = type_of(rule);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    return NormalForm{.compose = type.ends_with('C'), .compatibility = type.starts_with("NFK")};
  }
  if (type == "Lowercase") return Lowercase{};
  if (type == "Strip") return Strip{rule.need<bool>("strip_left"), rule.need<bool>("strip_right")};
  if (type == "Prepend") return Prepend{rule.need<std::string>("prepend"), Prepend::When::always};
  if (type == "Replace") return replace_of(rule);
  if (type == "Precompiled") return CharacterMap(character_map);
  if (type == "BertNormalizer") {
    const bool lowercases = rule.need<bool>("lowercase");
    return BertNormalizer{rule.need<bool>("clean_text"), rule.need<bool>("handle_chinese_chars"),
                          rule.get("strip_accents", lowercases), lowercases};
  }
  rule.refuse(
      "type",
      "NFC, NFD, NFKC, NFKD, Lowercase, Strip, Prepend, Replace, BertNormalizer, Precompiled, Sequence");
}

void add_pre_tokenizer(const JsonObject& rule, std::vector<Step>& steps) {
  using enum Split::Behavior;
  const std::string type = type_of(rule);
  if (type == "ByteLevel") {
    if (rule.need<bool>("add_prefix_space")) steps.emplace_back(Prepend{" ", Prepend::When::if_absent});
    if (rule.get("use_regex", true)) steps.emplace_back(Split{Pattern::regex(byte_level_pattern)});
    steps.emplace_back(ToByteAlphabet{});
  } else if (type == "Metaspace") {
    const auto marker = rule.need<std::string>("replacement");
    steps.emplace_back(Replace{Pattern::literal(" "), marker});
    if (const auto when = prepend_scheme(rule)) steps.emplace_back(Prepend{marker, *when});
    if (rule.get("split", true)) steps.emplace_back(Split{Pattern::literal(marker), merged_with_next});
  } else if (type == "Split") {
    steps.emplace_back(Split{pattern_of(rule), behavior_of(rule), rule.get("invert", false)});
  } else if (type == "Digits") {
    const bool individual = rule.need<bool>("individual_digits");
    steps.emplace_back(Split{Pattern::regex(digit_pattern), individual ? isolated : contiguous});
  } else if (type == "WhitespaceSplit" || type == "BertPreTokenizer") {
    steps.emplace_back(SplitWords{.isolates_punctuation = type == "BertPreTokenizer"});
  } else {
    rule.refuse("type", "ByteLevel, Metaspace, Split, Digits, WhitespaceSplit, BertPreTokenizer, Sequence");
  }
}

// Each token's bytes are worked out alone and once, so the decoders must come in an order that allows it.
void check_decoder_order(const std::vector<JsonObject>& rules) {
  constexpr std::string_view order[] = {"Replace", "Metaspace", "ByteFallback", "ByteLevel", "Fuse", "Strip"};
  auto earliest = std::begin(order);
  bool fused = false;
  for (const JsonObject& rule : rules) {
    const std::string type = type_of(rule);
    const auto place = std::ranges::find(order, type);
    if (place < earliest || place == std::end(order) || (type == "Strip" && !fused)) {
      rule.refuse(
          "type",
          "Replace, Metaspace, ByteFallback, ByteLevel, Fuse, Strip, in that order; or WordPiece alone");
    }
    earliest = type == "Replace" ? place : place + 1;
    fused = type == "Fuse" || type == "ByteLevel";
  }
}

Decoding word_piece_decoding(const JsonObject& rule) {
  Decoding decoding{.joins_with_spaces = true,
                    .inner_prefix = rule.need<std::string>("prefix"),
                    .start = Decoding::Start::as_spelled};
  if (!rule.get("cleanup", true)) return decoding;
  for (const auto& [spaced, clean] : space_cleanups)
    decoding.replacements.push_back({Pattern::literal(std::string(spaced)), std::string(clean)});
  return decoding;
}

Decoding decoding_of(const JsonObject& root) {
  if (root.raw("decoder") == nullptr) return {.joins_with_spaces = true, .start = Decoding::Start::one_space};
  const std::vector<JsonObject> rules = rules_in(root, "decoder", "decoders");
  if (rules.size() == 1 && type_of(rules[0]) == "WordPiece") return word_piece_decoding(rules[0]);
  check_decoder_order(rules);
  Decoding decoding;
  for (const JsonObject& rule : rules) {
    const std::string type = type_of(rule);
    decoding.byte_alphabet |= type == "ByteLevel";
    decoding.byte_tokens |= type == "ByteFallback";
    if (type == "Replace") {
      decoding.replacements.push_back(replace_of(rule));
    } else if (type == "Metaspace") {
      decoding.replacements.push_back({Pattern::literal(rule.need<std::string>("replacement")), " "});
      if (prepend_scheme(rule)) decoding.start = Decoding::Start::first_token_spaces;
    } else if (type == "Strip") {
      const auto count = rule.need<size_t>("start");
      if (rule.need<std::string>("content") != " " || count > 1 || rule.need<size_t>("stop") > 0) {
        rule.refuse("type", "a Strip only of one leading space, or of none");
      }
      if (count == 1) decoding.start = Decoding::Start::one_space;
    }
  }
  return decoding;
}

WordModel word_model_of(const JsonObject& model) {
  const std::string type = type_of(model);
  if (type == "Unigram") return {WordModel::Kind::unigram};
  if (type != "WordPiece") model.refuse("type", "BPE, WordPiece, Unigram");
  return {WordModel::Kind::word_piece, model.get<std::string>("continuing_subword_prefix", "##"),
          model.get<size_t>("max_input_chars_per_word", 100)};
}

InputRules input_rules_of(const JsonObject& input) {
  constexpr std::string_view keys[] = {"single", "pair", "mask", "cuts_starts"};
  in_context("the tokenizer was made by a newer attn-run", [&] { input.allow_keys(keys); });
  return {{frame_from_json(input.need_list("single"), 1), frame_from_json(input.need_list("pair"), 2)},
          input.find<size_t>("mask"),
          input.get("cuts_starts", false)};
}

void check_growth(const Rules& rules) {
  size_t growth = 1;
  const auto grow = [&](size_t factor) {
    growth *= factor;
    if (growth > max_growth) fail("the rules could lengthen a text past the limit of {} times", max_growth);
  };
  for (const auto* steps : {&rules.normalizer, &rules.pre_tokenizer}) {
    for (const Step& step : *steps) {
      if (const auto* replace = std::get_if<Replace>(&step)) grow(replace->content.size() + 1);
      if (const auto* prepend = std::get_if<Prepend>(&step)) grow(prepend->content.size() + 1);
      if (std::holds_alternative<ToByteAlphabet>(step)) grow(2);
      if (std::holds_alternative<BertNormalizer>(step)) grow(2);
    }
  }
  if (rules.decoding.inner_prefix) return;  // WordPiece's replacements only shorten.
  growth = 1;
  for (const Replace& replace : rules.decoding.replacements) grow(replace.content.size() + 1);
}

}  // namespace

Rules parse_rules(std::string_view json, std::string_view character_map) {
  const Json parsed = parse_json(json);
  const JsonObject root(parsed);
  constexpr std::string_view parts[] = {"normalizer", "pre_tokenizer", "decoder",
                                        "model",      "input",         "clean_up_spaces"};
  in_context("the tokenizer was made by a newer attn-run", [&] { root.allow_keys(parts); });
  Rules rules;
  for (const JsonObject& rule : rules_in(root, "normalizer", "normalizers")) {
    rules.normalizer.push_back(normalizer_step(rule, character_map));
  }
  for (const JsonObject& rule : rules_in(root, "pre_tokenizer", "pretokenizers")) {
    add_pre_tokenizer(rule, rules.pre_tokenizer);
  }
  rules.decoding = decoding_of(root);
  rules.decoding.cleans_up_spaces = root.get("clean_up_spaces", false);
  if (const auto model = root.child("model")) rules.model = word_model_of(*model);
  if (const auto input = root.child("input")) rules.input = input_rules_of(*input);
  check_growth(rules);
  return rules;
}

}  // namespace attn_run::text
