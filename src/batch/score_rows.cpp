#include "attn_run/batch/score_rows.h"

#include "attn_run/engine/score_job.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

class ScoreWorkload final : public Workload {
 public:
  ScoreWorkload(const Model& model, ScoreOptions options)
      : model_(model), bos_(options.bos), meta_(std::move(options.keep), true) {}

  RowOptions row_options() const override {
    return {.needed = {score_forms.begin(), score_forms.end()},
            .known = {meta_.kept().begin(), meta_.kept().end()},
            .text_field = "text"};
  }

  Json settings() const override { return {{"bos", bos_ ? Json(*bos_) : Json()}, {"keep", meta_.setting()}}; }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, std::vector<std::string>{"continuation", "choices"});
    parse_cell(fields, "choices");
  }

  Work start(const Item& item) override {
    Work work;
    const auto job = std::make_shared<ScoreJob>(model_, item.record->row.fields, bos_);
    if (Json meta = meta_of(item.record->row.fields); !meta.is_null()) work.extras["meta"] = std::move(meta);
    work.parts.push_back({job});
    work.result = [job] { return job->to_json(); };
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

  Json failure(const Item& item, const std::string& message) override {
    Json members = Workload::failure(item, message);
    if (Json meta = meta_of(item.record->row.fields); !meta.is_null()) members["meta"] = std::move(meta);
    return members;
  }

 private:
  Json meta_of(const Json& fields) {
    if (fields.empty()) return nullptr;
    const ScoreForm* found = find_score_form(fields);
    const ScoreForm& form = found != nullptr ? *found : score_forms.front();
    return meta_.of(fields, [&](const std::string& name) { return std::ranges::count(form, name) > 0; });
  }

  const Model& model_;
  std::optional<bool> bos_;
  Meta meta_;
};

}  // namespace

std::unique_ptr<Workload> make_score_workload(const Model& model, ScoreOptions options) {
  return std::make_unique<ScoreWorkload>(model, std::move(options));
}

}  // namespace attn_run::batch
