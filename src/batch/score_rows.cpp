#include "attn_run/base/exact_json.h"
#include "attn_run/batch/requests.h"
#include "attn_run/engine/score_job.h"
#include "attn_run/generate/plan.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

bool is_of_texts(const ScoreForm& form) {
  return (form.front() == "prompt" && form.back() != "continuation_ids") || form.front() == "text";
}

class ScoreWorkload final : public Workload {
 public:
  ScoreWorkload(const Model& model, const ScoreOptions& options, Keep keep)
      : Workload(std::move(keep), true), model_(model), options_(options) {}

  RowOptions row_options() const override {
    return {.needed = {score_forms.begin(), score_forms.end()}, .text_field = "text"};
  }

  Json settings() const override {
    return {{"bos", options_.bos ? Json(*options_.bos) : Json()},
            {"keep", keep() ? Json(*keep()) : Json()},
            {"truncate", options_.truncate ? Json(true) : Json()},
            {"allow_special", options_.allow_special ? Json(true) : Json()}};
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, std::vector<std::string>{"continuation", "choices"});
    parse_cell(fields, "choices");
    // Beside a text, the columns of the other forms are the user's own.
    const ScoreForm* form = find_score_form(fields);
    if (form != nullptr && is_of_texts(*form) && fields.value(form->front(), Json("")) != "") return;
    drop_empty_cells(fields, std::vector<std::string>{"prompt", "text", "messages", "prompt_ids",
                                                      "continuation_ids", "token_ids"});
    parse_cell(fields, "messages");
  }

  std::vector<Column> columns(const std::vector<std::string>& fields) const override {
    const auto has_any = [&](std::initializer_list<std::string_view> names) {
      return std::ranges::find_first_of(fields, names) != fields.end();
    };
    std::vector<Column> all;
    const auto add_if = [&](bool wanted, const std::string& member) {
      if (wanted) all.push_back({member, member});
    };
    const bool has_choices = has_any({"choices"});
    const bool has_ending = has_any({"continuation", "continuation_ids", "messages"});
    const bool has_text = has_any({"text", "token_ids", "prompt_ids"});
    add_if(has_ending || has_text || !has_choices, "logprob");
    add_if(has_ending, "greedy");
    add_if(has_text, "perplexity");
    add_if(has_ending || has_text, "logprobs");
    add_if(has_choices, "best");
    add_if(has_choices, "choice_logprobs");
    return all;
  }

  Work start(const Item& item) override {
    const Json& fields = item.record->row.fields;
    const auto job = std::make_shared<ScoreJob>(model_, fields, options_);
    Work work{{{job}}, [job] { return job->to_json(); }, with_meta(Json::object(), fields)};
    const Scoring& first = *job->scorings().front();
    work.prompt = joined(first.tokens, std::span(first.targets()).last(1));
    work.tokens.prompt = work.prompt.size() - first.targets().size();
    if (!first.source.empty()) work.tokens.prompt = (work.prompt = first.source).size();
    for (const Scoring* scoring : job->scorings()) work.tokens.output += scoring->targets().size();
    return work;
  }

  std::string_view new_meaning(const InputRow& row) const override {
    const ScoreForm* form = find_score_form(row.fields);
    if (form == nullptr || !is_of_texts(*form)) return "";
    if (form->back() == "choices" && row.fields["choices"].is_string()) return meaning::bad_cell;
    const std::vector<std::string> endings = score_endings(row.fields);
    if (endings.empty()) return "";
    return meaning::of_endings(model_.tokenizer, JsonObject(row.fields).need<std::string>("prompt"), endings);
  }

  bool still_stands(const Item& /*item*/, std::string_view line, std::string_view setting) override {
    return setting.empty() || (setting == "truncate" && !parse_exact_json(line).contains("truncated_tokens"));
  }

 private:
  bool is_setting(const Json& fields, const std::string& name) const override {
    const ScoreForm* form = find_score_form(fields);
    return std::ranges::count(form != nullptr ? *form : score_forms.front(), name) > 0 ||
           (form != nullptr && form->front() == "messages" && joins_messages(fields, name));
  }

  const Model& model_;
  ScoreOptions options_;
};

}  // namespace

std::unique_ptr<Workload> make_score_workload(const Model& model, const ScoreOptions& options, Keep keep) {
  if (!model.config().is_encoder_decoder()) check_is_decoder(model, "scoring needs");
  return std::make_unique<ScoreWorkload>(model, options, std::move(keep));
}

}  // namespace attn_run::batch
