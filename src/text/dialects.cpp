#include "dialects.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "attn_run/base/utf8.h"

namespace attn_run::text {
namespace {

// These are stored in m.bin, and count in its hash, so even their spelling stays.
constexpr std::string_view single_digits = R"({"type":"Digits","individual_digits":true})";
constexpr std::string_view three_digits =
    R"({"type":"Split","behavior":"Isolated","pattern":{"Regex":"\\p{N}{1,3}"}})";

constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,1}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen35_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view gpt4o_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr Dialect dialects[] = {
    {.name = "gpt-2"},
    {.name = "phi-2"},
    {.name = "mpt", .nfc = true},
    {.name = "olmo", .nfc = true},
    {.name = "smollm", .digits = single_digits},
    {.name = "starcoder", .digits = single_digits},
    {.name = "refact", .digits = single_digits},  // Granite 3
    {.name = "qwen2", .nfc = true, .pattern = qwen2_words},
    {.name = "deepseek-r1-qwen", .nfc = true, .pattern = qwen2_words},
    {.name = "qwen35", .nfc = true, .pattern = qwen35_words},
    {.name = "llama-bpe", .pattern = llama3_words, .ignore_merges = true, .add_bos = true},
    {.name = "llama3", .pattern = llama3_words, .ignore_merges = true, .add_bos = true},
    {.name = "llama-v3", .pattern = llama3_words, .ignore_merges = true, .add_bos = true},
    {.name = "lfm2", .pattern = llama3_words, .ignore_merges = true, .add_bos = true},
    {.name = "smaug-bpe", .pattern = llama3_words, .ignore_merges = true},  // SmolLM3
    {.name = "dbrx", .pattern = llama3_words},                              // OLMo 2, Granite 4
    {.name = "gpt-4o", .pattern = gpt4o_words},                             // Phi-4-mini
    {.name = "minicpm5", .digits = three_digits, .pattern = llama3_words, .ignore_merges = true},
};

}  // namespace

const Dialect& dialect_named(std::string_view name) {
  std::string known;
  for (const Dialect& dialect : dialects) {
    if (dialect.name == name) return dialect;
    known.append(known.empty() ? "" : ", ").append(dialect.name);
  }
  fail("tokenizer.ggml.pre \"{}\" is not supported. These are: {}.", printable(name.substr(0, 60)), known);
}

std::string byte_level_rules(const Dialect& dialect) {
  std::string split;
  if (!dialect.digits.empty()) split.append(dialect.digits).append(",");
  if (!dialect.pattern.empty()) {
    split += fmt::format(R"({{"type":"Split","behavior":"Isolated","pattern":{{"Regex":{}}}}},)",
                         Json(dialect.pattern).dump());
  }
  return fmt::format(R"({{"normalizer":{},"pre_tokenizer":{{"type":"Sequence","pretokenizers":[{})"
                     R"({{"type":"ByteLevel","add_prefix_space":false,"use_regex":{}}}]}},)"
                     R"("decoder":{{"type":"ByteLevel"}}}})",
                     dialect.nfc ? R"({"type":"NFC"})" : "null", split, dialect.pattern.empty());
}

}  // namespace attn_run::text
