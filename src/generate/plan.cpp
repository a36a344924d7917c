#include "attn_run/generate/plan.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "decoding_rules.h"
#include "masks.h"

namespace attn_run {
namespace {

bool is_constrained(const Request& request) {
  return request.json_schema || request.regex || !request.choices.empty();
}

void check_ids(const Request& request, size_t vocabulary) {
  const auto check = [&](std::string_view setting, std::optional<TokenId> token) {
    if (token >= vocabulary)
      fail("{} names token {}, but the model's ids end at {}", setting, *token, vocabulary - 1);
  };
  for (const auto& [token, bias] : request.logit_bias) check("the logit bias", token);
  check(spell_name("forced_first"), request.forced_first);
  check(spell_name("forced_last"), request.forced_last);
}

Sampling resolve_sampling(const Request& request, const GenerationDefaults& defaults) {
  const bool constrained = is_constrained(request) || request.beams > 1U;
  return {.logit_bias = request.logit_bias,
          .repetition_penalty = request.repetition_penalty.value_or(defaults.repetition_penalty),
          .presence_penalty = request.presence_penalty,
          .frequency_penalty = request.frequency_penalty,
          .temperature = request.temperature.value_or(constrained ? 0 : defaults.temperature),
          .top_k = request.top_k.value_or(defaults.top_k),
          .top_p = request.top_p.value_or(defaults.top_p),
          .min_p = request.min_p.value_or(defaults.min_p)};
}

// The model's beams give way to a request that samples, or has a schema. Beams that were asked for do not.
Search resolve_search(const Plan& plan) {
  const Request& request = plan.request;
  const bool samples = plan.sampling.temperature > 0;
  if (request.beams > 1U && samples)
    fail_usage("beam search does not sample. Leave out `temperature`, or set `beams` to 1.");
  if (request.beams > 1U && is_constrained(request))
    fail_usage("beam search takes no JSON schema or regex. Set `beams` to 1.");
  Search search = request.model_rules ? suggested_search(*plan.model) : Search();
  if (search.beams > 1 && samples && !request.beams && !request.temperature) {
    fail(
        "the model's generation config has both num_beams and do_sample, and attn-run does not sample beams. "
        "Choose one: set `beams` or `temperature`.");
  }
  search.beams = request.beams.value_or(samples || is_constrained(request) ? 1 : search.beams);
  search.length_penalty = request.length_penalty.value_or(search.length_penalty);
  if (request.early_stopping) search.stop = stop_rule(*request.early_stopping);
  return search;
}

// Of the tokens that end generation, the one that closed the prompt's latest turn, or else the tokenizer's.
std::optional<TokenId> end_of_turn(const Model& model, std::span<const TokenId> prompt) {
  const std::vector<TokenId>& ends = model.defaults.end_tokens;
  const auto latest = std::find_first_of(prompt.rbegin(), prompt.rend() - 1, ends.begin(), ends.end());
  if (latest != prompt.rend() - 1) return *latest;
  const auto& names = model.prompts.format().special_tokens;
  for (const TokenId token : ends) {
    if (names.contains("eos_token") && model.tokenizer.spelling(token) == names.at("eos_token")) return token;
  }
  return ends.empty() ? std::nullopt : std::optional(ends.front());
}

void check_choices(const Request& request) {
  if (request.json_schema) fail_usage("choices and a JSON schema cannot be used together");
  if (request.regex) fail_usage("choices and a regex cannot be used together");
  if (request.samples > 1) fail_usage("choices are scored, not sampled, so they take no samples");
  if (request.logprobs.value_or(0) > 0)
    fail_usage("choices have no alternatives; ask for 0 logprobs, or read choice_probs");
  if (request.choices.size() == 1) {
    fail_usage(
        "{} is the only choice, so it would always win. Give two or more, each as its own `choices` or list "
        "item: a comma does not separate them.",
        excerpt(request.choices.front()));
  }
  std::set<std::string_view> seen;
  for (const std::string& choice : request.choices) {
    if (!seen.insert(choice).second) fail_usage("the choice '{}' is given twice", printable(choice));
  }
}

// An encoder-decoder's choices are whole targets, each with the same last token if that ends a text.
std::optional<TokenId> take_end_token(const Model& model, std::vector<std::vector<TokenId>>& choices) {
  const TokenId last = choices.front().back();
  if (std::ranges::count(model.defaults.end_tokens, last) == 0) return std::nullopt;
  if (!std::ranges::all_of(choices, [&](const auto& ids) { return ids.back() == last; })) return std::nullopt;
  for (std::vector<TokenId>& ids : choices) ids.pop_back();
  return last;
}

void plan_choices(Plan& plan, const Model& model) {
  Continuations split = model.prompts.continue_with(plan.request.prompt, plan.request.choices);
  plan.prompt = std::move(split.prompt);
  plan.choices = std::move(split.endings);
  if (plan.prompt.is_chat) plan.end_of_turn = end_of_turn(model, plan.prompt.ids);
  if (!plan.decoder_start.empty()) plan.end_of_turn = take_end_token(model, plan.choices);
  for (const auto& ids : plan.choices) plan.max_tokens = std::max(plan.max_tokens, ids.size());
  check_fits(model.config(), "the prompt", plan.prompt.ids.size());
  check_fits(model.config(),
             plan.decoder_start.empty() ? "the prompt with its longest choice" : "the longest choice",
             plan.most_tokens() + (plan.end_of_turn ? 1 : 0));
}

void plan_text(Plan& plan, const Model& model) {
  plan.prompt = model.prompts.build(plan.request.prompt);
  check_fits(model.config(), "the prompt", plan.prompt.ids.size());
  const auto* text = std::get_if<std::string>(&plan.request.prompt.content);
  if (!plan.decoder_start.empty() && text != nullptr && text->find_first_not_of(" \t\r\n") == text->npos)
    fail("the prompt is empty, so the model would have to make its answer up. Give some text.");
  // A schema allows no special token, so BART's first comes before it.
  if (!plan.decoder_start.empty() && is_constrained(plan.request))
    std::ranges::copy(model.tokenizer.prefix(), std::back_inserter(plan.decoder_start));
  const size_t room = model.config().context - std::min(model.config().context, plan.start().size());
  if (room == 0 && plan.request.max_tokens != 0U) {
    fail<Error::Kind::too_long>(
        "the prompt has {} tokens, which fill the model's context and leave no room for output. Shorten it.",
        with_commas(plan.start().size()));
  }
  plan.max_tokens = std::min(output_limit(model, plan.request).value_or(room), room);
  if (plan.max_tokens > 0) plan.search = resolve_search(plan);
}

void plan_constraint(Plan& plan, const SchemaCompiler& schemas) {
  const Request& request = plan.request;
  if (request.json_schema && request.regex) fail_usage("a JSON schema and a regex cannot be used together");
  if (!request.stops.empty() && !request.partial_json)
    fail_usage("{} decides where the text ends, so it takes no stop strings",
               request.regex ? "a regex" : "a JSON schema");
  if (request.min_tokens > 0U || request.no_repeat_ngram > 0U || request.forced_first ||
      request.forced_last) {
    fail_usage("{} decides the text's shape, so it takes no `min_tokens`, `no_repeat_ngram` or forced tokens",
               request.regex ? "a regex" : "a JSON schema");
  }
  plan.schema = request.regex ? schemas.compile_regex(*request.regex) : schemas.compile(*request.json_schema);
}

void check_samples(const Plan& plan) {
  const size_t samples = plan.request.samples;
  if (samples <= plan.search.beams || plan.sampling.temperature > 0) return;
  if (plan.search.beams == 1)
    fail_usage("{} greedy samples would all be the same; set a temperature above 0", samples);
  fail_usage("{} beams cannot give {} samples. Raise `beams`.", plan.search.beams, samples);
}

// Completes "this model ...".
std::string_view purpose(const Config& config) {
  if (config.head == Head::labels) return "gives labels or scores: use attn-run classify";
  if (config.head == Head::none) return "has no head, and gives embeddings: use attn-run embed";
  return config.has(Stack::decoder) ? "is an encoder-decoder: use attn-run generate or batch, or score rows "
                                      "of a prompt and a continuation"
                                    : "is an encoder: use attn-run generate to fill masks, or attn-run embed";
}

}  // namespace

void Plan::warn_of_idle_filter() const {
  if (search.beams == 1 &&
      (request.length_penalty.value_or(1) != 1 || request.early_stopping.value_or("false") != "false"))
    spdlog::warn(
        spell("`length_penalty` and `early_stopping` do nothing without beam search. Set `beams` above 1."));
  if (!has_idle_filter()) return;
  spdlog::warn(
      spell("`top_k`, `top_p` and `min_p` do nothing while decoding is greedy. Set `temperature` above 0."));
}

std::shared_ptr<const Plan> Planner::plan(Request request) const {
  const Config& config = model_->config();
  if (request.may_only_read && config.head != Head::tokens) request.max_tokens = 0;
  if (request.max_tokens != 0U || !request.choices.empty() || request.echo) check_predicts_tokens(*model_);
  if (request.echo && request.logprobs) check_is_decoder(*model_, "`echo` with `logprobs` needs");
  check_ids(request, config.vocabulary);
  if (!request.choices.empty()) check_choices(request);

  auto plan = std::make_shared<Plan>();
  plan->model = model_;
  plan->sampling = resolve_sampling(request, model_->defaults);
  plan->request = std::move(request);
  if (config.is_encoder_decoder()) plan->decoder_start = {decoder_start_token(*model_)};
  if (!config.has(Stack::decoder)) {
    plan_masks(*plan);
  } else if (plan->request.choices.empty()) {
    plan_text(*plan, *model_);
  } else {
    plan_choices(*plan, *model_);
  }
  check_samples(*plan);
  if (plan->request.json_schema || plan->request.regex) plan_constraint(*plan, schemas_);
  return plan;
}

void check_predicts_tokens(const Model& model) {
  if (model.config().head != Head::tokens)
    fail_usage("this model writes no text. It {}.", purpose(model.config()));
}

void check_is_decoder(const Model& model, std::string_view need) {
  const Config& config = model.config();
  if (config.head == Head::tokens && !config.has(Stack::encoder)) return;
  fail_usage("{} a model that continues a text, as GPT-2 does. This one {}.", spell(need), purpose(config));
}

void check_fits(const Config& config, std::string_view what, size_t tokens) {
  if (tokens <= config.context) return;
  fail<Error::Kind::too_long>("{} has {} tokens, but the model's context holds {}. Shorten it.", what,
                              with_commas(tokens), with_commas(config.context));
}

}  // namespace attn_run
