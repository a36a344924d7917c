#include "attn_run/batch/citations.h"

#include <algorithm>

#include "attn_run/inspect/citation.h"
#include "template_rows.h"

namespace attn_run::batch {
namespace {

class CiteRows final : public TemplateRows {
 public:
  CiteRows(const Engine& engine, AnswerOptions options, std::optional<std::string> context,
           std::optional<size_t> top)
      : TemplateRows(engine, std::move(options)), context_(std::move(context)), top_(top) {
    if (form_.has_prompt()) return;
    for (const RequestField& field : request_fields()) {
      if (field.in_json) row_settings_.emplace_back(field.name);
    }
  }

  RowOptions row_options() const override {
    RowOptions rows = TemplateRows::row_options();
    if (!form_.has_prompt())
      rows = {.needed = {{"prompt"}, {"question"}}, .known = form_.variables(), .text_field = "prompt"};
    if (rows.needed.empty() && !context_) rows.needed.emplace_back();
    for (std::vector<std::string>& names : rows.needed) {
      if (!context_ && std::ranges::count(names, "context") == 0) names.emplace_back("context");
    }
    rows.known.insert(rows.known.end(), row_settings_.begin(), row_settings_.end());
    rows.known.emplace_back("answer");
    return rows;
  }

  Json settings() const override {
    Json all = TemplateRows::settings();
    all["context"] = context_ ? Json(*context_) : Json();
    all["top"] = top_ ? Json(*top_) : Json("all");  // never null, so no file of `batch` passes for ours
    return all;
  }

  // A shared document that cannot be used would fail every row.
  void check_settings(const InputRow& first) const override {
    plan_citation(engine_.planner(), {context_.value_or("a"), probe(first)}).plan->warn_of_idle_filter();
  }

  std::vector<Column> columns(const std::vector<std::string>& /*fields*/) const override {
    return {{"answer", "text"},
            {"source", "sources", "text"},
            {"effect", "sources", "effect"},
            {"sources", "sources"}};
  }

  bool could_calibrate() const override { return false; }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, row_settings_);
    if (fields.value("answer", Json()) == "") fields.erase("answer");
    if (form_.has_prompt()) return;
    for (const char* name : {"choices", "stop", "logit_bias"}) parse_cell(fields, name);
  }

  Work start(const Item& item) override {
    const Json& fields = item.record->row.fields;
    const Json meta = with_meta(Json::object(), fields);
    CitePlan cited =
        plan_citation(engine_.planner(), {document_of(fields), make_request(fields), answer_of(fields)});
    const uint64_t own_seed = cited.plan->request.seed.value_or(seed(item.record->row));
    const auto citation = std::make_shared<Citation>(std::move(cited), own_seed);
    const auto count_output = [citation](Work& whole) {
      whole.tokens.output = citation->answer().token_ids.size();
    };
    return {.parts = {{.job = citation, .then = count_output}},
            .result = [citation, top = top_] { return citation->sources_json(top); },
            .extras = meta,
            .tokens = {citation->plan().prompt.ids.size(), citation->plan().max_tokens},
            .prompt = citation->plan().prompt.ids};
  }

  std::string_view new_meaning(const InputRow& /*row*/) const override { return ""; }

  bool still_stands(const Item& /*item*/, std::string_view /*line*/, std::string_view setting) override {
    return setting.empty();
  }

 private:
  static std::string question_field(const Json& fields) {
    return find_field(fields, "prompt") == nullptr && find_field(fields, "question") != nullptr ? "question"
                                                                                                : "prompt";
  }

  std::string document_of(const Json& fields) const {
    if (!context_) return JsonObject(fields).need<std::string>("context");
    if (find_field(fields, "context") != nullptr)
      fail("the row has a context of its own, and `context` gives another. Keep one.");
    return *context_;
  }

  // A number counts as it is written.
  static std::optional<std::string> answer_of(const Json& fields) {
    const Json* answer = find_field(fields, "answer");
    if (answer == nullptr) return std::nullopt;
    return answer->is_number() ? answer->dump() : JsonObject(fields).need<std::string>("answer");
  }

  Request make_request(const Json& fields) const override {
    Request request = TemplateRows::make_request(fields);
    if (form_.has_prompt()) return request;
    set_prompt(request.prompt, fields, question_field(fields));
    for (const auto& [name, value] : fields.items()) set_field(request, name, value);
    return request;
  }

  bool is_setting(const Json& fields, const std::string& name) const override {
    return name == "context" || name == "answer" || std::ranges::count(row_settings_, name) > 0 ||
           (!form_.has_prompt() && name == question_field(fields));
  }

  std::optional<std::string> context_;
  std::optional<size_t> top_;
  std::vector<std::string> row_settings_;  // that a row may have, as it may in `batch`
};

}  // namespace

std::unique_ptr<Workload> make_cite_workload(const Engine& engine, AnswerOptions options,
                                             std::optional<std::string> context, std::optional<size_t> top) {
  return std::make_unique<CiteRows>(engine, std::move(options), std::move(context), top);
}

}  // namespace attn_run::batch
