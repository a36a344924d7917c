#include "tokenizer_classes.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace attn_run {
namespace {

constexpr std::string_view gpt2_roles =
    R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"})";
constexpr std::string_view neox_roles = R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
    "unk_token": "<|endoftext|>", "pad_token": "<|padding|>"})";
constexpr std::string_view qwen_roles =
    R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})";
constexpr std::string_view llama_roles = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"})";
constexpr std::string_view gemma_roles = R"({"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>",
    "pad_token": "<pad>", "mask_token": "<mask>"})";
constexpr std::string_view bert_roles = R"({"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]",
    "cls_token": "[CLS]", "mask_token": "[MASK]"})";
constexpr std::string_view mpnet_roles = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]",
    "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})";
constexpr std::string_view roberta_roles = R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
    "sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})";
constexpr std::string_view t5_roles = R"({"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"})";

constexpr TokenizerClass tokenizer_classes[] = {
    {"GPT2Tokenizer", gpt2_roles, "gpt-2"},
    {"GPTNeoXTokenizer", neox_roles, "olmo"},
    {"Qwen2Tokenizer", qwen_roles, "qwen2"},
    {"Qwen3_5Tokenizer", qwen_roles, "qwen35"},
    {"LlamaTokenizer", llama_roles},
    {"GemmaTokenizer", gemma_roles},
    {"BertTokenizer", bert_roles, "", "WordPiece", "cls A sep", "cls A sep B:1 sep:1"},
    {"MPNetTokenizer", mpnet_roles, "", "WordPiece", "cls A sep", "cls A sep sep B sep"},
    {"RobertaTokenizer", roberta_roles, "gpt-2", "BPE", "cls A sep", "cls A sep sep B sep"},
    {"XLMRobertaTokenizer", roberta_roles, "", "Unigram", "bos A eos", "bos A eos eos B eos"},
    {"T5Tokenizer", t5_roles, "", "Unigram", "A eos", "A eos B eos"}};

// The start of a model's type, or of another name for a class. The first that fits counts.
constexpr std::pair<std::string_view, std::string_view> class_aliases[] = {
    {"gpt2", "GPT2Tokenizer"},
    {"gpt_neox", "GPTNeoXTokenizer"},
    {"gpt_neo", "GPT2Tokenizer"},
    {"qwen3_5", "Qwen3_5Tokenizer"},
    {"qwen", "Qwen2Tokenizer"},
    {"llama", "LlamaTokenizer"},
    {"gemma", "GemmaTokenizer"},
    {"bert", "BertTokenizer"},
    {"distilbert", "BertTokenizer"},
    {"DistilBertTokenizer", "BertTokenizer"},
    {"ElectraTokenizer", "BertTokenizer"},
    {"mpnet", "MPNetTokenizer"},
    {"roberta", "RobertaTokenizer"},
    {"bart", "RobertaTokenizer"},
    {"BartTokenizer", "RobertaTokenizer"},
    {"xlm-roberta", "XLMRobertaTokenizer"},
    {"t5", "T5Tokenizer"},
    {"mt5", "T5Tokenizer"},
    {"MT5Tokenizer", "T5Tokenizer"}};

Json template_items(std::string_view frame, const TokenOfRole& token_of) {
  Json items = Json::array();
  while (!frame.empty()) {
    const std::string_view word = frame.substr(0, frame.find(' '));
    frame.remove_prefix(std::min(word.size() + 1, frame.size()));
    const std::string name(word.substr(0, word.find(':')));
    const bool is_text = name.size() == 1;
    items.push_back({{is_text ? "Sequence" : "SpecialToken",
                      {{"id", is_text ? name : token_of(name + "_token")},
                       {"type_id", word.ends_with(":1") ? 1U : 0U}}}});
  }
  return items;
}

void rebuild_word_piece(const JsonObject& settings, const TokenOfRole& token_of, Json& file) {
  const bool lowercases = settings.get("do_lower_case", true);
  file["normalizer"] = {{"type", "BertNormalizer"},
                        {"clean_text", true},
                        {"handle_chinese_chars", settings.get("tokenize_chinese_chars", true)},
                        {"strip_accents", settings.get("strip_accents", lowercases)},
                        {"lowercase", lowercases}};
  file["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  file["model"] = {{"type", "WordPiece"}, {"unk_token", token_of("unk_token")}};
  file["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}};
}

// Null if there is none.
Json precompiled_in(const Json& normalizer) {
  const Json* several = find_field(normalizer, "normalizers");
  for (const Json& rule : several != nullptr ? *several : Json::array({normalizer})) {
    if (find_field(rule, "precompiled_charsmap") != nullptr) return rule;
  }
  return nullptr;
}

void rebuild_unigram(bool adds_space, Json& file) {
  const Json metaspace{
      {"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", adds_space ? "always" : "never"}};
  file["normalizer"] = precompiled_in(file["normalizer"]);
  file["pre_tokenizer"] = {{"type", "Sequence"},
                           {"pretokenizers", Json::array({Json{{"type", "WhitespaceSplit"}}, metaspace})}};
  file["model"]["byte_fallback"] = false;
  file["decoder"] = metaspace;
}

}  // namespace

TokenizerClass tokenizer_class(std::string_view named, std::string_view model_type) {
  std::string_view name = named.empty() ? model_type : named;
  const auto* alias =
      std::ranges::find_if(class_aliases, [&](const auto& entry) { return name.starts_with(entry.first); });
  if (alias != std::end(class_aliases)) name = alias->second;
  const auto* known = std::ranges::find_if(
      tokenizer_classes, [&](const TokenizerClass& entry) { return name.starts_with(entry.name); });
  return known != std::end(tokenizer_classes) ? *known : TokenizerClass{};
}

bool has_encoder(const JsonObject& config) {
  const auto model_type = config.get<std::string>("model_type", "");
  if (model_type == "torch_transformer") return config.raw("num_layers") == nullptr;
  return config.get("is_encoder_decoder", false) || tokenizer_class("", model_type).is_encoders();
}

Json template_processor(std::string_view single, std::string_view pair, const TokenOfRole& token_of) {
  return {{"type", "TemplateProcessing"},
          {"single", template_items(single, token_of)},
          {"pair", template_items(pair, token_of)}};
}

void rebuild_rules(const TokenizerClass& kind, const JsonObject& settings, const TokenOfRole& token_of,
                   Json& file) {
  // A file of another kind was not made by this class, and only its own rules can suit it.
  if (file["model"]["type"].get<std::string>() != kind.model) return;
  if (kind.model == "WordPiece") {
    rebuild_word_piece(settings, token_of, file);
  } else if (kind.model == "Unigram") {
    rebuild_unigram(kind.name == "T5Tokenizer" || settings.get("add_prefix_space", true), file);
  } else {
    file["normalizer"] = nullptr;
    file["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
    file["decoder"] = {{"type", "ByteLevel"}};
  }
  file["post_processor"] = template_processor(kind.single, kind.pair, token_of);
}

}  // namespace attn_run
