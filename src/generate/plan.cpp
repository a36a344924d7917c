#include "attn_run/generate/plan.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

Sampling resolve_sampling(const Request& request, const Model& model) {
  const GenerationDefaults& defaults = model.defaults;
  for (const auto& [token, bias] : request.logit_bias) {
    if (token < model.config().vocabulary) continue;
    fail("the logit bias names token {}, but the model's ids end at {}", token,
         model.config().vocabulary - 1);
  }
  const bool constrained = request.json_schema || request.regex || !request.choices.empty();
  return {.logit_bias = request.logit_bias,
          .repetition_penalty = request.repetition_penalty.value_or(defaults.repetition_penalty),
          .presence_penalty = request.presence_penalty,
          .frequency_penalty = request.frequency_penalty,
          .temperature = request.temperature.value_or(constrained ? 0 : defaults.temperature),
          .top_k = request.top_k.value_or(defaults.top_k),
          .top_p = request.top_p.value_or(defaults.top_p),
          .min_p = request.min_p.value_or(defaults.min_p)};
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

void plan_choices(Plan& plan, const Model& model) {
  const Request& request = plan.request;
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
  Continuations split = model.prompts.continue_with(request.prompt, request.choices);
  plan.prompt = std::move(split.prompt);
  plan.choices = std::move(split.endings);
  if (plan.prompt.is_chat) plan.end_of_turn = end_of_turn(model, plan.prompt.ids);
  for (const auto& ids : plan.choices) plan.max_tokens = std::max(plan.max_tokens, ids.size());
  check_fits(model.config(), "the prompt", plan.prompt.ids.size());
  check_fits(model.config(), "the prompt with its longest choice",
             plan.prompt.ids.size() + plan.max_tokens + (plan.end_of_turn ? 1 : 0));
}

void plan_text(Plan& plan, const Model& model) {
  plan.prompt = model.prompts.build(plan.request.prompt);
  check_fits(model.config(), "the prompt", plan.prompt.ids.size());
  const size_t room = model.config().context - plan.prompt.ids.size();
  if (room == 0 && plan.request.max_tokens != 0U) {
    fail<Error::Kind::too_long>(
        "the prompt has {} tokens, which fill the model's context and leave no room for output. Shorten it.",
        with_commas(plan.prompt.ids.size()));
  }
  plan.max_tokens = std::min(plan.request.max_tokens.value_or(room), room);
}

void plan_constraint(Plan& plan, const SchemaCompiler& schemas) {
  const Request& request = plan.request;
  if (request.json_schema && request.regex) fail_usage("a JSON schema and a regex cannot be used together");
  if (!request.stops.empty() && !request.partial_json)
    fail_usage("{} decides where the text ends, so it takes no stop strings",
               request.regex ? "a regex" : "a JSON schema");
  plan.schema = request.regex ? schemas.compile_regex(*request.regex) : schemas.compile(*request.json_schema);
}

}  // namespace

void Plan::warn_of_idle_filter() const {
  if (!has_idle_filter()) return;
  spdlog::warn(
      spell("`top_k`, `top_p` and `min_p` do nothing while decoding is greedy. Set `temperature` above 0."));
}

std::shared_ptr<const Plan> Planner::plan(Request request) const {
  auto plan = std::make_shared<Plan>();
  plan->model = model_;
  plan->sampling = resolve_sampling(request, *model_);
  plan->request = std::move(request);
  plan->request.choices.empty() ? plan_text(*plan, *model_) : plan_choices(*plan, *model_);
  if (plan->request.samples > 1 && plan->sampling.temperature == 0) {
    fail_usage("{} greedy samples would all be the same; set a temperature above 0", plan->request.samples);
  }
  if (plan->request.json_schema || plan->request.regex) plan_constraint(*plan, schemas_);
  return plan;
}

void check_fits(const Config& config, std::string_view what, size_t tokens) {
  if (tokens <= config.context) return;
  fail<Error::Kind::too_long>("{} has {} tokens, but the model's context holds {}. Shorten it.", what,
                              with_commas(tokens), with_commas(config.context));
}

}  // namespace attn_run
