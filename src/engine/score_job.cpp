#include "attn_run/engine/score_job.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/json_object.h"
#include "attn_run/base/math.h"
#include "attn_run/generate/plan.h"

namespace attn_run {

const ScoreForm* find_score_form(const Json& row) {
  for (const ScoreForm& form : score_forms) {
    if (find_field(row, form.back()) != nullptr) return &form;
  }
  return nullptr;
}

std::vector<std::string> score_endings(const Json& row) {
  const ScoreForm* form = find_score_form(row);
  if (form == nullptr) fail("expected the fields prompt and continuation, prompt and choices, or text");
  if (form->back() == "text") return {};
  if (form->back() == "continuation") return {JsonObject(row).need<std::string>("continuation")};
  const Json& list = row["choices"];
  if (!list.is_array()) fail(R"(choices: expected a list like [" yes", " no"], but found {})", excerpt(list));
  if (list.empty()) fail("choices: the list is empty");
  Request request;
  set_field(request, "choices", list);
  return request.choices;
}

ScoreJob::ScoreJob(const Model& model, const Json& row, std::optional<bool> bos)
    : form_(find_score_form(row)) {
  const std::vector<std::string> endings = score_endings(row);
  const PromptSpec spec{
      .content = JsonObject(row).need<std::string>(form_->front()), .raw = true, .bos = bos};
  const auto score = [&](std::string_view what, std::vector<TokenId> tokens, size_t first) {
    if (tokens.size() < 2)
      fail("the text has one token, and scoring starts at the second. Add `bos`, or more text.");
    check_fits(model.config(), what, tokens.size());
    scorings_.push_back(&add<Scoring>(std::move(tokens), first));
  };
  if (endings.empty()) {
    score("the text", model.prompts.build(spec).ids, 1);
    return;
  }
  const Continuations split = model.prompts.continue_with(spec, endings);
  for (const std::vector<TokenId>& ending : split.endings)
    score("the prompt with its continuation", joined(split.prompt.ids, ending), split.prompt.ids.size());
}

Json ScoreJob::to_json() const {
  check();
  if (form_->back() == "choices") {
    const std::vector<double> logprobs = choice_logprobs(scorings_);
    return {{"choice_logprobs", logprobs}, {"best", std::ranges::max_element(logprobs) - logprobs.begin()}};
  }
  const Scoring& only = *scorings_.front();
  Json members{{"logprob", only.logprob()}, {"logprobs", only.logprobs()}};
  if (form_->back() == "continuation") members["greedy"] = only.greedy();
  if (form_->back() == "text")
    members["perplexity"] = math::exp(-only.logprob() / static_cast<double>(only.logprobs().size()));
  return members;
}

}  // namespace attn_run
