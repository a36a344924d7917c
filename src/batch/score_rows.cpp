#include "attn_run/batch/requests.h"
#include "attn_run/engine/score_job.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

class ScoreWorkload final : public Workload {
 public:
  ScoreWorkload(const Model& model, std::optional<bool> bos, Keep keep)
      : Workload(std::move(keep), true), model_(model), bos_(bos) {}

  RowOptions row_options() const override {
    return {.needed = {score_forms.begin(), score_forms.end()}, .text_field = "text"};
  }

  Json settings() const override {
    return {{"bos", bos_ ? Json(*bos_) : Json()}, {"keep", keep() ? Json(*keep()) : Json()}};
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, std::vector<std::string>{"continuation", "choices"});
    parse_cell(fields, "choices");
  }

  Work start(const Item& item) override {
    const Json& fields = item.record->row.fields;
    const auto job = std::make_shared<ScoreJob>(model_, fields, bos_);
    Work work{{{job}}, [job] { return job->to_json(); }, with_meta(Json::object(), fields)};
    const Scoring& first = *job->scorings().front();
    work.prompt = joined(first.tokens, std::span(first.targets()).last(1));
    work.tokens.prompt = work.prompt.size() - first.targets().size();
    for (const Scoring* scoring : job->scorings()) work.tokens.output += scoring->targets().size();
    return work;
  }

  std::string_view new_meaning(const InputRow& row) const override {
    if (find_score_form(row.fields) == &score_forms[1] && row.fields["choices"].is_string())
      return meaning::bad_cell;
    const std::vector<std::string> endings = score_endings(row.fields);
    if (endings.empty()) return "";
    return meaning::of_endings(model_.tokenizer, JsonObject(row.fields).need<std::string>("prompt"), endings);
  }

 private:
  bool is_setting(const Json& fields, const std::string& name) const override {
    const ScoreForm* form = find_score_form(fields);
    return std::ranges::count(form != nullptr ? *form : score_forms.front(), name) > 0;
  }

  const Model& model_;
  std::optional<bool> bos_;
};

}  // namespace

std::unique_ptr<Workload> make_score_workload(const Model& model, std::optional<bool> bos, Keep keep) {
  return std::make_unique<ScoreWorkload>(model, bos, std::move(keep));
}

}  // namespace attn_run::batch
