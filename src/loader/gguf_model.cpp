#include "gguf_model.h"

#include <algorithm>
#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "defaults.h"
#include "gguf_architecture.h"

namespace attn_run {
namespace {

template <class T>
std::optional<T> tokenizer_value(const Gguf& file, std::string_view key) {
  return file.find<T>(fmt::format("tokenizer.ggml.{}", key));
}

template <class T>
std::vector<T> tokenizer_list(const Gguf& file, std::string_view key) {
  return file.find_array<T>(fmt::format("tokenizer.ggml.{}", key)).value_or(std::vector<T>());
}

// `role` is "bos", "eos" and so on. Writers mark a token that the model lacks with an id out of range.
std::optional<TokenId> token_for(const Gguf& file, std::string_view role, size_t tokens) {
  const auto id = tokenizer_value<int64_t>(file, fmt::format("{}_token_id", role));
  if (!id || static_cast<size_t>(*id) >= tokens) return std::nullopt;
  return static_cast<TokenId>(*id);
}

Tokenizer read_tokenizer(const Gguf& file) {
  GgufVocabulary vocabulary{
      .model = std::string(tokenizer_value<std::string_view>(file, "model").value_or("")),
      .pre = std::string(tokenizer_value<std::string_view>(file, "pre").value_or("")),
      .tokens = tokenizer_list<std::string_view>(file, "tokens"),
      .merges = tokenizer_list<std::string_view>(file, "merges"),
      .add_bos = tokenizer_value<bool>(file, "add_bos_token"),
      .add_eos = tokenizer_value<bool>(file, "add_eos_token"),
      .add_space_prefix = tokenizer_value<bool>(file, "add_space_prefix"),
      .markers_strip = file.find<std::string_view>("general.architecture") == "phi3"};
  for (const int64_t type : tokenizer_list<int64_t>(file, "token_type"))
    vocabulary.types.push_back(static_cast<GgufVocabulary::Type>(type));
  for (const double score : tokenizer_list<double>(file, "scores"))
    vocabulary.scores.push_back(static_cast<float>(score));
  vocabulary.bos = token_for(file, "bos", vocabulary.tokens.size());
  vocabulary.eos = token_for(file, "eos", vocabulary.tokens.size());
  return Tokenizer::from_gguf(vocabulary);
}

std::string read_template(const Gguf& file, const std::string& key) {
  const std::string_view source = file.find<std::string_view>(key).value_or("");
  in_context(key, [&] { check_utf8(source); });
  return std::string(source);
}

// With no `vocabulary`, the tokenizer's.
ModelText read_text_keys(const Gguf& file, std::optional<size_t> vocabulary) {
  const Tokenizer tokenizer = read_tokenizer(file);
  PromptFormat format{.chat_template = read_template(file, "tokenizer.chat_template"),
                      .tool_template = read_template(file, "tokenizer.chat_template.tool_use")};
  const auto name_token = [&](std::string_view role, const char* variable) {
    if (const auto id = token_for(file, role, tokenizer.size()))
      format.special_tokens[variable] = show_stray_bytes(tokenizer.spelling(*id));
  };
  name_token("bos", "bos_token");
  name_token("eos", "eos_token");
  name_token("unknown", "unk_token");
  name_token("padding", "pad_token");
  // As for a folder, these count in the model's hash only if a template uses them. The spelling is GGUF's.
  if (format.mentions("sep_token")) name_token("seperator", "sep_token");
  if (format.mentions("mask_token")) name_token("mask", "mask_token");
  return {tokenizer, PromptBuilder(tokenizer, format, vocabulary.value_or(tokenizer.size()))};
}

// A file keeps few of its model's end tokens, so the usual ones are known by their spelling too.
std::vector<TokenId> read_end_tokens(const Gguf& file, const Tokenizer& tokenizer) {
  std::vector<TokenId> ends;
  const auto add = [&](std::optional<TokenId> id) {
    if (id && std::ranges::count(ends, *id) == 0) ends.push_back(*id);
  };
  for (const char* role : {"eos", "eot", "eom"}) add(token_for(file, role, tokenizer.size()));
  for (const char* spelling : {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<eos>",
                               "<|endoftext|>", "<|end_of_text|>", "<|end|>"}) {
    if (const auto id = tokenizer.find(spelling); id && tokenizer.is_special(*id)) add(id);
  }
  return ends;
}

GenerationDefaults read_defaults(const Gguf& file, const Tokenizer& tokenizer) {
  GenerationDefaults defaults{.end_tokens = read_end_tokens(file, tokenizer)};
  // They are stored as f32. Its shortest digits are the number that the model's makers wrote.
  const auto read = [&](std::string_view key, double& setting) {
    if (const auto value = file.find<double>(fmt::format("general.sampling.{}", key))) {
      const std::string digits = fmt::to_string(static_cast<float>(*value));
      std::from_chars(digits.data(), digits.data() + digits.size(), setting);
    }
  };
  read("temp", defaults.temperature);
  read("top_p", defaults.top_p);
  read("min_p", defaults.min_p);
  read("penalty_repeat", defaults.repetition_penalty);
  const auto top_k = file.find<int64_t>("general.sampling.top_k");
  defaults.top_k = std::clamp<int64_t>(top_k.value_or(0), 0, INT32_MAX);
  if (defaults.temperature > 0 && !top_k) assume_top_k(defaults);
  return defaults;
}

Source as_source(const std::shared_ptr<const Gguf>& file, const GgufTensor& tensor, bool decode) {
  Source source = stored_source(tensor, tensor.row_bytes(), {file, &file->file});
  if (!is_float(tensor.type)) {
    source.type = DType::f32;
    source.coded = decode ? nullptr : &tensor;
    source.row = [&tensor](size_t row, float* scratch) {
      tensor.decode(row, {scratch, 1, tensor.columns()});
      return reinterpret_cast<const std::byte*>(scratch);
    };
  }
  return source;
}

}  // namespace

Model read_gguf_model(const std::shared_ptr<const Gguf>& opened, const LoadOptions& options) {
  const Gguf& file = *opened;
  const Architecture architecture = read_gguf_architecture(file);
  const ModelText text = read_text_keys(file, architecture.config.vocabulary);
  GenerationDefaults defaults = read_defaults(file, text.tokenizer);
  settle_defaults(defaults, text.tokenizer, text.prompts.format(), architecture.config.vocabulary);

  Checkpoint checkpoint;
  for (const auto& [name, tensor] : file.tensors) {
    if (!holds_rope_divisors(name) && !is_of_draft_block(file, name))
      checkpoint.emplace(name, as_source(opened, tensor, options.decode_gguf));
  }
  const bool has_codes =
      std::ranges::any_of(checkpoint, [](const auto& entry) { return entry.second.coded != nullptr; });
  return {.weights = pack_weights(architecture, checkpoint, options),
          .tokenizer = text.tokenizer,
          .prompts = text.prompts,
          .defaults = defaults,
          .precision = has_codes ? "gguf" : "exact"};
}

ModelText read_gguf_text(const Gguf& file) { return read_text_keys(file, std::nullopt); }

}  // namespace attn_run
