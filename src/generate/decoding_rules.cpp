#include "decoding_rules.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

constexpr std::string_view followed_rules[] = {
    "sequence_bias",         "bad_words_ids",       "suppress_tokens", "begin_suppress_tokens",
    "forced_bos_token_id",   "forced_eos_token_id", "min_length",      "min_new_tokens",
    "no_repeat_ngram_size",  "stop_strings",        "num_beams",       "length_penalty",
    "early_stopping",        "renormalize_logits",  "max_length",      "max_new_tokens",
    "decoder_start_token_id"};

// Whether a setting that we cannot follow would change this plan's tokens.
bool would_matter(std::string_view key, const Plan& plan) {
  const Request& request = plan.request;
  const bool greedy = plan.sampling.temperature == 0;
  // The model's value of one of these four is here only if it is out of range.
  if (key == "temperature") return !request.temperature && !greedy;
  if (key == "repetition_penalty") return !request.repetition_penalty;
  if (key == "top_p") return !request.top_p && !greedy;
  if (key == "min_p") return !request.min_p && !greedy;
  if (key == "typical_p" || key == "epsilon_cutoff" || key == "eta_cutoff" || key == "top_h") return !greedy;
  if (key == "penalty_alpha") return greedy && plan.sampling.top_k != 1;
  return key != "num_beam_groups" || plan.search.beams > 1;
}

void read_rules(const Model& model, const std::function<void(const JsonObject&)>& read) {
  if (model.defaults.decoding_rules.empty()) return;
  in_context("the model's generation config", [&] {
    const Json json = parse_json(model.defaults.decoding_rules);
    read(JsonObject(json));
  });
}

bool ends_with_tokens(std::span<const TokenId> tokens, std::span<const TokenId> ending) {
  return tokens.size() >= ending.size() && std::ranges::equal(tokens.last(ending.size()), ending);
}

void ban_tokens(std::span<const TokenId> tokens, std::span<float> logits) {
  for (const TokenId token : tokens) logits[token] = -INFINITY;
}

void force_one_of(std::span<const TokenId> tokens, std::span<float> logits) {
  if (tokens.empty()) return;
  std::ranges::fill(logits, -INFINITY);
  for (const TokenId token : tokens) logits[token] = 0;
}

}  // namespace

Search suggested_search(const Model& model) {
  Search search;
  read_rules(model, [&](const JsonObject& settings) {
    // The same ranges hold as in a request.
    Request own;
    const auto take = [&](std::string_view key, std::string_view field) {
      if (const Json* value = settings.raw(key)) set_field(own, field, *value);
    };
    take("num_beams", "beams");
    take("length_penalty", "length_penalty");
    take("early_stopping", "early_stopping");
    search = {own.beams.value_or(1), own.length_penalty.value_or(1),
              stop_rule(own.early_stopping.value_or("false")), settings.get("renormalize_logits", false)};
  });
  return search;
}

Search::Stop stop_rule(std::string_view value) {
  return value == "true"    ? Search::Stop::early
         : value == "never" ? Search::Stop::certain
                            : Search::Stop::likely;
}

std::optional<size_t> output_limit(const Model& model, const Request& request) {
  std::optional<size_t> limit = request.max_tokens;
  if (!request.max_tokens_is_default || !request.model_rules || !model.config().is_encoder_decoder())
    return limit;
  read_rules(model, [&](const JsonObject& settings) {
    std::optional<size_t> own = settings.find<size_t>("max_new_tokens");
    const size_t with_start = settings.get<size_t>("max_length", 0);
    if (!own && with_start > 1) own = with_start - 1;
    if (own && (!limit || own < limit)) limit = own;
  });
  return limit;
}

TokenId decoder_start_token(const Model& model) {
  std::optional<size_t> token = model.prompts.bos();
  read_rules(model, [&](const JsonObject& settings) {
    if (const auto named = settings.find<size_t>("decoder_start_token_id")) token = named;
  });
  if (token && *token < model.config().vocabulary) return static_cast<TokenId>(*token);
  fail(
      "the model names no token for its decoder to start from. Set decoder_start_token_id, from 0 to {}, in "
      "its "
      "generation_config.json or config.json.",
      model.config().vocabulary - 1);
}

DecodingRules::DecodingRules(const Plan& plan)
    : model_(*plan.model), plan_(plan), stops_(plan.request.stops) {
  const Request& request = plan.request;
  if (request.model_rules && plan.max_tokens > 0)
    read_rules(model_, [&](const JsonObject& settings) { read_model_rules(settings); });
  if (request.min_tokens) min_length_ = plan.start().size() + *request.min_tokens;
  if (request.no_repeat_ngram) unique_ngram_ = *request.no_repeat_ngram;
  if (request.forced_first) forced_first_ = {*request.forced_first};
  if (request.forced_last) forced_last_ = {*request.forced_last};
}

void DecodingRules::read_model_rules(const JsonObject& settings) {
  for (const auto& [key, value] : settings.json().items()) {
    if (std::ranges::count(followed_rules, key) > 0 || !would_matter(key, plan_)) continue;
    fail(
        "{} is {}, which attn-run cannot follow when it generates text.\nTo generate without it, remove it "
        "from the model's generation_config.json or config.json{}.",
        excerpt(key), excerpt(value), model_.source.empty() ? "" : ", and convert the model again");
  }
  read_biases(settings);
  // A schema decides what repeats and where the text ends.
  if (!plan_.schema) read_shape(settings);
}

// One id or a list.
std::vector<TokenId> DecodingRules::ids_in(std::string_view key, const Json* value) const {
  std::vector<TokenId> ids;
  if (value == nullptr) return ids;
  for (const Json& id : *value) {
    if (!id.is_number_unsigned() || id >= model_.config().vocabulary)
      fail("{} has {}, but an id must be a whole number from 0 to {}", key, excerpt(id),
           model_.config().vocabulary - 1);
    ids.push_back(id.get<TokenId>());
  }
  return ids;
}

void DecodingRules::read_biases(const JsonObject& settings) {
  suppressed_ = ids_in("suppress_tokens", settings.raw("suppress_tokens"));
  const auto entries = [&](std::string_view key) {
    return settings.raw(key) != nullptr ? settings.need_list(key) : std::span<const Json>();
  };
  for (const Json& entry : entries("sequence_bias")) {
    if (!entry.is_array() || entry.size() != 2 || !entry[1].is_number())
      fail("sequence_bias has {}, but each entry must be like [[12, 34], -2.5]", excerpt(entry));
    biases_.push_back({ids_in("sequence_bias", &entry[0]), entry[1].get<float>()});
  }
  for (const Json& entry : entries("bad_words_ids")) {
    std::vector<TokenId> word = ids_in("bad_words_ids", &entry);
    const bool is_end = word.size() == 1 && std::ranges::count(model_.defaults.end_tokens, word[0]) > 0;
    if (!is_end) biases_.push_back({std::move(word), -INFINITY});
  }
  std::erase_if(biases_, [](const Bias& bias) { return bias.tokens.empty(); });
}

void DecodingRules::read_shape(const JsonObject& settings) {
  suppressed_first_ = ids_in("begin_suppress_tokens", settings.raw("begin_suppress_tokens"));
  if (plan_.start().size() == 1)
    forced_first_ = ids_in("forced_bos_token_id", settings.raw("forced_bos_token_id"));
  if (!plan_.request.ignore_eos)
    forced_last_ = ids_in("forced_eos_token_id", settings.raw("forced_eos_token_id"));
  const auto min_new = settings.find<size_t>("min_new_tokens");
  min_length_ = min_new ? plan_.start().size() + *min_new : settings.get<size_t>("min_length", 0);
  unique_ngram_ = settings.get<size_t>("no_repeat_ngram_size", 0);
  if (const Json* given = settings.raw("stop_strings"); given != nullptr && stops_.empty()) {
    stops_ = given->is_string() ? std::vector{given->get<std::string>()}
                                : settings.need<std::vector<std::string>>("stop_strings");
    std::erase(stops_, "");
  }
}

bool DecodingRules::may_change_logits() const {
  return !biases_.empty() || !suppressed_.empty() || !suppressed_first_.empty() || !forced_first_.empty() ||
         !forced_last_.empty() || min_length_ > plan_.start().size() || unique_ngram_ > 0;
}

void DecodingRules::add_biases(std::span<const TokenId> tokens, std::span<float> logits) const {
  for (const Bias& bias : biases_) {
    if (ends_with_tokens(tokens, std::span(bias.tokens).first(bias.tokens.size() - 1)))
      logits[bias.tokens.back()] += bias.value;
  }
}

// In transformers' order: a forced token beats the bans before it, but not those after.
void DecodingRules::ban_and_force(std::span<const TokenId> tokens, std::span<float> logits) const {
  const size_t written = tokens.size() - plan_.start().size();
  for (size_t start = 0; unique_ngram_ > 0 && start + unique_ngram_ <= tokens.size(); ++start) {
    if (ends_with_tokens(tokens, tokens.subspan(start, unique_ngram_ - 1)))
      logits[tokens[start + unique_ngram_ - 1]] = -INFINITY;
  }
  if (tokens.size() < min_length_) ban_tokens(model_.defaults.end_tokens, logits);
  if (written == 0) force_one_of(forced_first_, logits);
  if (written + 1 == plan_.max_tokens) force_one_of(forced_last_, logits);
  ban_tokens(suppressed_, logits);
  if (written == (forced_first_.empty() ? 0U : 1U)) ban_tokens(suppressed_first_, logits);
}

}  // namespace attn_run
