#include "defaults.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

struct SamplingRange {
  std::string_view key;
  double GenerationDefaults::*setting;
  double least;
  double most;

  bool holds(double value) const { return value >= least && value <= most; }
};

constexpr SamplingRange sampling_ranges[] = {
    {"temperature", &GenerationDefaults::temperature, 0, 1000},
    {"top_p", &GenerationDefaults::top_p, 0, 1},
    {"min_p", &GenerationDefaults::min_p, 0, 1},
    {"repetition_penalty", &GenerationDefaults::repetition_penalty, 0.001, 1000}};

// The other keys of transformers' GenerationConfig that change the tokens, each with a value that does not.
constexpr std::string_view neutral_rules = R"({
  "min_length": 0, "min_new_tokens": 0, "no_repeat_ngram_size": 0, "stop_strings": [], "sequence_bias": [],
  "bad_words_ids": [], "suppress_tokens": [], "begin_suppress_tokens": [],
  "forced_bos_token_id": null, "forced_eos_token_id": null,
  "typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": null,
  "num_beams": 1, "penalty_alpha": 0, "dola_layers": null, "constraints": null, "force_words_ids": null,
  "guidance_scale": 1, "encoder_repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0,
  "exponential_decay_length_penalty": null, "token_healing": false, "watermarking_config": null})";

// These count only in a model that has beams or an encoder, and the lengths only in the latter. Any other
// model drops them, since they are part of its hash.
constexpr std::string_view neutral_search_rules = R"({
  "length_penalty": 1, "early_stopping": false, "num_beam_groups": 1, "renormalize_logits": false})";
constexpr std::string_view neutral_target_rules = R"({
  "max_length": 20, "max_new_tokens": null, "decoder_start_token_id": null})";

void drop_unused_rules(GenerationDefaults& defaults) {
  if (defaults.decoding_rules.empty()) return;
  Json rules = parse_json(defaults.decoding_rules);
  const auto drop = [&](std::string_view list) {
    const Json neutral = parse_json(list);
    for (const auto& [key, harmless] : neutral.items()) rules.erase(key);
  };
  if (!rules.is_object()) return;
  drop(neutral_target_rules);
  if (!rules.contains("num_beams")) drop(neutral_search_rules);
  defaults.decoding_rules = rules.empty() ? "" : rules.dump();
}

}  // namespace

void assume_top_k(GenerationDefaults& defaults) {
  constexpr size_t top_k_of_transformers = 50;
  defaults.top_k = top_k_of_transformers;
  defaults.top_k_is_assumed = true;
}

std::vector<TokenId> read_token_ids(const JsonObject& settings, std::string_view key) {
  const Json* value = settings.raw(key);
  if (value == nullptr || *value == -1) return {};
  const auto ids =
      value->is_array() ? settings.need<std::vector<size_t>>(key) : std::vector{settings.need<size_t>(key)};
  if (std::ranges::any_of(ids, [](size_t id) { return !std::in_range<TokenId>(id); }))
    fail("{} is {}, which is too large for a token", key, excerpt(*value));
  return {ids.begin(), ids.end()};
}

GenerationDefaults read_generation_defaults(const JsonObject& settings) {
  const bool samples = settings.get("do_sample", false);
  GenerationDefaults defaults{.end_tokens = read_token_ids(settings, "eos_token_id"),
                              .temperature = samples ? 1.0 : 0.0};
  Json rules;
  for (const SamplingRange& range : sampling_ranges) {
    const Json* value = settings.raw(range.key);
    if (value == nullptr || (range.key == "temperature" && !samples)) continue;
    if (value->is_number() && range.holds(value->get<double>())) {
      defaults.*range.setting = value->get<double>();
    } else {
      rules[range.key] = *value;
    }
  }
  // Configs written for vLLM turn top-k off with -1.
  const Json* top_k = settings.raw("top_k");
  defaults.top_k = top_k != nullptr && *top_k == -1 ? 0 : settings.get<size_t>("top_k", 0);
  if (samples && top_k == nullptr) assume_top_k(defaults);

  for (const std::string_view list : {neutral_rules, neutral_search_rules, neutral_target_rules}) {
    const Json neutral = parse_json(list);
    for (const auto& [key, harmless] : neutral.items()) {
      if (const Json* value = settings.raw(key); value != nullptr && *value != harmless) rules[key] = *value;
    }
  }
  const Json* bos = settings.raw("bos_token_id");
  if (bos != nullptr && !rules.contains("decoder_start_token_id")) rules["decoder_start_token_id"] = *bos;
  if (!rules.is_null()) defaults.decoding_rules = rules.dump();
  return defaults;
}

void settle_defaults(GenerationDefaults& defaults, const Tokenizer& tokenizer, const PromptFormat& format,
                     size_t vocabulary) {
  for (const SamplingRange& range : sampling_ranges) {
    if (range.holds(defaults.*range.setting)) continue;
    fail("the model's default {} is {}, but must be from {} to {}", range.key, defaults.*range.setting,
         range.least, range.most);
  }

  if (!format.has_encoder) drop_unused_rules(defaults);

  std::vector<TokenId>& ends = defaults.end_tokens;
  const auto eos = format.special_tokens.find("eos_token");
  if (eos != format.special_tokens.end() && (ends.empty() || !format.chat_template.empty())) {
    const std::optional<TokenId> id = tokenizer.find(eos->second);
    if (id && std::ranges::count(ends, *id) == 0) ends.push_back(*id);
  }
  std::erase_if(ends, [&](TokenId id) { return id >= vocabulary; });
}

}  // namespace attn_run
