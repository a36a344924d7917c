#include "attn_run/engine/score_job.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/json_object.h"
#include "attn_run/base/math.h"
#include "attn_run/generate/plan.h"

namespace attn_run {
namespace {

// Takes the assistant's last message off a conversation, and returns its text.
std::string take_reply(PromptSpec& spec) {
  auto earlier = std::make_shared<Json>(*std::get<Messages>(spec.content));
  const Json reply = earlier->back();
  if (earlier->size() < 2 || reply["role"] != "assistant" || reply.contains("tool_calls"))
    fail(
        "messages: nothing to score. End them with a text from the assistant, or add a continuation or "
        "choices.");
  earlier->erase(earlier->size() - 1);
  spec.content = earlier;
  spec.continue_final_message = false;
  return reply["content"];
}

// A whole text has no endings.
Continuations score_tokens(const Model& model, const Json& row, const ScoreForm* form,
                           const ScoreOptions& options) {
  std::vector<std::string> endings = score_endings(row);
  const auto ids_of = [&](const std::string& name) {
    return in_context(name, [&] { return parse_token_ids(row[name]); });
  };
  const std::string& first = form->front();
  PromptSpec spec{.raw = first == "prompt" || first == "text",
                  .bos = options.bos,
                  .allow_special = options.allow_special};
  if (first == "messages") {
    set_prompt(spec, row, first);
  } else if (spec.raw) {
    spec.content = JsonObject(row).need<std::string>(first);
  } else {
    spec.content = ids_of(first);
  }
  if (form->back() == "messages") endings = {take_reply(spec)};
  if (!endings.empty()) return model.prompts.continue_with(spec, endings);
  Continuations all{model.prompts.build(spec)};
  if (form->size() == 1) return all;
  const PromptSpec ending{.content = ids_of(form->back())};
  all.endings.push_back(in_context(form->back(), [&] { return model.prompts.build(ending).ids; }));
  return all;
}

// Returns how many tokens it dropped. A prompt keeps its BOS, and its end, which the endings follow.
size_t cut_to_fit(const Model& model, std::vector<TokenId>& ids,
                  std::span<const std::vector<TokenId>> endings) {
  size_t longest = 0;
  for (const std::vector<TokenId>& ending : endings) longest = std::max(longest, ending.size());
  const size_t context = model.config().context;
  if (ids.size() + longest <= context || longest + 2 > context) return 0;
  const size_t excess = ids.size() + longest - context;
  const size_t from = endings.empty() ? context : (ids.front() == model.prompts.bos() ? 1 : 0);
  const auto begin = ids.begin() + static_cast<ptrdiff_t>(from);
  ids.erase(begin, begin + static_cast<ptrdiff_t>(excess));
  return excess;
}

// A source keeps its start, which may name the task, and its end token.
size_t cut_source(const Model& model, std::vector<TokenId>& ids) {
  const size_t context = model.config().context;
  if (ids.size() <= context) return 0;
  const size_t excess = ids.size() - context;
  const auto end = ids.end() - static_cast<ptrdiff_t>(std::min(context, model.tokenizer.suffix().size()));
  ids.erase(end - static_cast<ptrdiff_t>(excess), end);
  return excess;
}

}  // namespace

const ScoreForm* find_score_form(const Json& row) {
  const auto has = [&](const std::string& name) { return find_field(row, name) != nullptr; };
  const auto first =
      std::ranges::find_if(score_forms, [&](const ScoreForm& form) { return has(form.back()); });
  if (first == score_forms.end()) return nullptr;
  const auto whole = std::ranges::find_if(
      score_forms, [&](const ScoreForm& form) { return form.back() == first->back() && has(form.front()); });
  return &*(whole != score_forms.end() ? whole : first);
}

std::vector<std::string> score_endings(const Json& row) {
  const ScoreForm* form = find_score_form(row);
  if (form == nullptr)
    fail("expected the fields prompt and continuation, prompt and choices, or text, messages or token_ids");
  if (find_field(row, form->front()) == nullptr)
    fail("{} needs a prompt, messages or prompt_ids before it", form->back());
  if (form->back() != "continuation" && form->back() != "choices") return {};
  if (form->back() == "continuation") return {JsonObject(row).need<std::string>("continuation")};
  const Json& list = row["choices"];
  if (!list.is_array()) fail(R"(choices: expected a list like [" yes", " no"], but found {})", excerpt(list));
  if (list.empty()) fail("choices: the list is empty");
  Request request;
  set_field(request, "choices", list);
  return request.choices;
}

ScoreJob::ScoreJob(const Model& model, const Json& row, const ScoreOptions& options)
    : form_(find_score_form(row)) {
  const Config& config = model.config();
  if (!config.is_encoder_decoder()) check_is_decoder(model, "scoring needs");
  auto [prompt, endings] = score_tokens(model, row, form_, options);
  std::vector<TokenId>& ids = prompt.ids;
  is_whole_text_ = endings.empty();
  if (options.truncate)
    truncated_tokens_ =
        config.is_encoder_decoder() ? cut_source(model, ids) : cut_to_fit(model, ids, endings);
  if (is_whole_text_) {
    check_is_decoder(model, "scoring a whole text needs");
    if (ids.size() < 2)
      fail("the text has one token, and scoring starts at the second. Add `bos`, or more text.");
    check_fits(config, "the text", ids.size());
    scorings_.push_back(&add<Scoring>(ids, 1));
  }
  std::vector<TokenId> source;
  if (config.is_encoder_decoder()) {
    check_predicts_tokens(model);
    check_fits(config, "the prompt", ids.size());
    source = std::exchange(ids, {decoder_start_token(model)});
  }
  for (const std::vector<TokenId>& ending : endings) {
    if (source.empty()) check_fits(config, "the prompt with its continuation", ids.size() + ending.size());
    check_fits(config, "the continuation", ending.size());
    Scoring& scoring = add<Scoring>(joined(ids, ending), ids.size());
    scoring.source = source;
    scorings_.push_back(&scoring);
  }
}

Json ScoreJob::to_json() const {
  check();
  Json members = scores();
  if (truncated_tokens_ > 0) members["truncated_tokens"] = truncated_tokens_;
  return members;
}

Json ScoreJob::scores() const {
  if (form_->back() == "choices") {
    const std::vector<double> logprobs = choice_logprobs(scorings_);
    return {{"choice_logprobs", logprobs}, {"best", std::ranges::max_element(logprobs) - logprobs.begin()}};
  }
  const Scoring& only = *scorings_.front();
  Json members{{"logprob", only.logprob()}, {"logprobs", only.logprobs()}};
  if (!is_whole_text_) members["greedy"] = only.greedy();
  if (is_whole_text_)
    members["perplexity"] = math::exp(-only.logprob() / static_cast<double>(only.logprobs().size()));
  return members;
}

}  // namespace attn_run
