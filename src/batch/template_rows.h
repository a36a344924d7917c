#pragma once

#include "attn_run/batch/requests.h"
#include "fields.h"
#include "meaning.h"
#include "row_form.h"

namespace attn_run::batch {

// Whether the prompt is among the settings, and not in the rows.
bool has_template(const AnswerOptions& options);

// Answers rows that fill the templates among the settings. The dialects of requests.cpp build on it.
class TemplateRows : public Workload {
 public:
  TemplateRows(const Engine& engine, AnswerOptions options);

  RowOptions row_options() const override;
  Json settings() const override { return settings_; }
  void check_settings(const InputRow& first) const override;
  void check_shareable() const override;
  Json join_output(const std::optional<Json>& first_line) override;

  size_t rows_to_study() const override { return options_.calibrate; }
  bool could_calibrate() const override { return options_.calibrate == 0; }
  Json study(Engine& engine, const Records& rows, const std::function<bool()>& go_on) override;
  void adopt(const Json& findings) override;

  std::vector<Column> columns(const std::vector<std::string>& fields) const override;
  void read_cells(Json& fields) const override { drop_empty_cells(fields, {}); }
  bool wants_names() const override { return options_.dumps.has_value(); }
  size_t result_count(const InputRow& /*row*/) const override { return options_.defaults.samples; }
  uint64_t seed(const InputRow& row) const override { return derive_seed(run_seed_, row.number); }

  Work start(const Item& item) override;
  std::string_view new_meaning(const InputRow& row) const override;
  bool still_stands(const Item& item, std::string_view line, std::string_view setting) override;

 protected:
  // A request with these settings that tells whether they are sound.
  virtual Request probe(const InputRow& first) const;
  virtual Request make_request(const Json& fields) const;
  virtual std::string_view meaning_of_request(const Json& fields) const;

  // A limit changes no token before it, so a text stands if its prompt is the same and it ends where it did.
  virtual bool stands_with(const Item& item, const Json& result, std::string_view setting);

  // `name` is for its dumps.
  std::shared_ptr<Answer> add_answer(Work& work, const std::shared_ptr<const Plan>& plan, uint64_t seed,
                                     size_t sample, const std::string& name) const;

  const Engine& engine_;
  AnswerOptions options_;
  RowForm form_;
  meaning::Requests meanings_{engine_.model()};

 private:
  // What a row's samples share.
  struct Planned {
    std::shared_ptr<const Record> record;
    std::shared_ptr<const Plan> plan;
    Json extras;  // members of each result
    std::optional<Error> error;
  };

  void check_fields_named() const;
  const Planned& plan_once(const std::shared_ptr<const Record>& record);

  // A choice that is a template is one label, whatever a row makes of it.
  const std::vector<std::string>& labels_of(const Request& request, const Json& fields) const;
  Planned plan(const std::shared_ptr<const Record>& record);

  const std::string full_context_ = fmt::format(R"("prompt_tokens":{},)", engine_.model().config().context);
  uint64_t run_seed_;
  Json settings_;
  Json calibration_;
  Planned planned_;  // the latest
};

}  // namespace attn_run::batch
