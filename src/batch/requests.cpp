// Rows come in three dialects, and each has a class that adds to the one before. Any row fills the
// templates among the settings (template_rows.h). Where the prompt is not one of those, the row is itself a
// request. And such a file may have OpenAI's batch lines among its rows.
#include "attn_run/batch/requests.h"

#include <algorithm>

#include "fields.h"
#include "file_names.h"
#include "meaning.h"
#include "openai_lines.h"
#include "template_rows.h"

namespace attn_run::batch {
namespace {

std::vector<std::string> request_field_names() {
  std::vector<std::string> names(prompt_fields.begin(), prompt_fields.end());
  for (const RequestField& field : request_fields()) {
    if (field.in_json) names.emplace_back(field.name);
  }
  return names;
}

// The one of prompt_fields that a row has.
std::string_view prompt_field_of(const Json& fields) {
  const auto is_given = [&](std::string_view name) { return find_field(fields, name) != nullptr; };
  const auto given = std::ranges::count_if(prompt_fields, is_given);
  if (given == 0) {
    fail(
        "the request has no prompt, prompt_ids or messages, or that cell is empty. To build one from other "
        "fields, give a template: `prompt` '{{{{ field }}}}'.");
  }
  if (given > 1) fail("the request has more than one of prompt, prompt_ids and messages. Keep one.");
  return *std::ranges::find_if(prompt_fields, is_given);
}

class RequestRows : public TemplateRows {
 public:
  using TemplateRows::TemplateRows;

  RowOptions row_options() const override {
    RowOptions rows{.known = form_.variables()};
    rows.known.insert(rows.known.end(), field_names_.begin(), field_names_.end());
    for (const std::string_view name : prompt_fields) rows.needed.push_back({std::string(name)});
    return rows;
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, field_names_);
    for (const char* name : {"messages", "choices", "stop", "logit_bias"}) parse_cell(fields, name);
  }

  size_t result_count(const InputRow& row) const override try {
    Request request{.samples = options_.defaults.samples};
    if (const Json* samples = find_field(row.fields, "samples")) set_field(request, "samples", *samples);
    return request.samples;
  } catch (const Error&) {
    return 1;
  }

  uint64_t seed(const InputRow& row) const override {
    return find_field(row.fields, "seed") != nullptr ? 0 : TemplateRows::seed(row);
  }

 protected:
  // Rows bring their own form of prompt, and perhaps their own temperature.
  Request probe(const InputRow& first) const override {
    Request request = options_.defaults;
    request.prompt = {.content = std::vector<TokenId>{0}};
    if (engine_.model().config().has(Stack::encoder)) request.prompt = TemplateRows::probe(first).prompt;
    if (!first.error.empty() || envelope::is_line(first.fields) || first.fields.contains("temperature") ||
        first.fields.contains("beams")) {
      request.temperature = 1;
      request.beams.reset();
      request.length_penalty.reset();
      request.early_stopping.reset();
    }
    return request;
  }

  Request make_request(const Json& fields) const override {
    Request request = TemplateRows::make_request(fields);
    set_prompt(request.prompt, fields, prompt_field_of(fields));
    for (const auto& [name, value] : fields.items()) set_field(request, name, value);
    return request;
  }

  bool is_setting(const Json& fields, const std::string& name) const override {
    return std::ranges::count(field_names_, name) > 0 || joins_messages(fields, name);
  }

  std::string_view meaning_of_request(const Json& fields) const override {
    const bool has_messages = find_field(fields, "messages") != nullptr;
    const std::string_view reason =
        has_messages ? meaning::of_messages(engine_.model(), conversation_of(fields)) : "";
    return reason.empty() ? TemplateRows::meaning_of_request(fields) : reason;
  }

 private:
  const std::vector<std::string> field_names_ = request_field_names();
};

class OpenAiRows final : public RequestRows {
 public:
  using RequestRows::RequestRows;

  size_t result_count(const InputRow& row) const override {
    return envelope::is_line(row.fields) ? 1 : RequestRows::result_count(row);
  }

  std::vector<Column> columns(const std::vector<std::string>& fields) const override {
    Json any_row = Json::object();
    for (const char* name : {"custom_id", "url", "body", "prompt", "prompt_ids", "messages"}) {
      if (std::ranges::count(fields, name) > 0) any_row[name] = nullptr;
    }
    if (envelope::is_line(any_row))
      fail_usage(
          "OpenAI batch lines get results in OpenAI's form, so neither a table nor `expected` suits them");
    return RequestRows::columns(fields);
  }

  Json identify(const Record& record) const override {
    return envelope::is_line(record.row.fields) ? envelope::identify(record.row) : Workload::identify(record);
  }

  Work start(const Item& item) override {
    const Record& record = *item.record;
    if (!envelope::is_line(record.row.fields)) return RequestRows::start(item);
    if (options_.calibrate > 0) fail("`calibrate` does not apply to OpenAI batch lines");
    openai::Call call = parse(record.row.fields);
    const openai::Form form = call.form;
    const bool several = call.requests.size() > 1 || form.choices_per_prompt > 1;
    Work work;
    std::vector<std::shared_ptr<Answer>> answers;
    const auto add = [&](const std::shared_ptr<const Plan>& plan, uint64_t own_seed, size_t sample) {
      const std::string name = several ? FileNames::of_sample(record.name, answers.size()) : record.name;
      answers.push_back(add_answer(work, plan, own_seed, sample, name));
    };
    openai::plan_choices(std::move(call), engine_.planner(), seed(record.row), add);
    work.result = [form, answers, number = record.row.number] {
      return envelope::success(number, openai::response(form, {number}, answers));
    };
    return work;
  }

  bool still_stands(const Item& item, std::string_view line, std::string_view setting) override {
    if (envelope::is_line(item.record->row.fields) && envelope::lacks_sampled_token(line))
      throw Error(meaning::outdated(meaning::sampled_token));
    return RequestRows::still_stands(item, line, setting);
  }

  Json failure(const Item& item, const std::string& message) override {
    return envelope::is_line(item.record->row.fields) ? envelope::failure(message)
                                                      : RequestRows::failure(item, message);
  }

 private:
  openai::Call parse(const Json& fields) const {
    Request request = options_.defaults;
    form_.fill(request, fields);
    return envelope::parse(fields, request, engine_.model());
  }

  std::string_view meaning_of_request(const Json& fields) const override {
    if (!envelope::is_line(fields)) return RequestRows::meaning_of_request(fields);
    const std::string_view reason = envelope::new_meaning(engine_.model(), fields);
    return reason.empty() ? meanings_.of(parse(fields).requests.front()) : reason;
  }

  bool stands_with(const Item& item, const Json& result, std::string_view setting) override {
    const Json& fields = item.record->row.fields;
    if (!envelope::is_line(fields)) return RequestRows::stands_with(item, result, setting);
    if (setting != "max_tokens") return true;
    return engine_.plan(parse(fields).requests.front())->search.beams == 1 &&
           envelope::stands_with_limit(fields, result, options_.defaults.max_tokens);
  }
};

}  // namespace

std::unique_ptr<Workload> make_answer_workload(const Engine& engine, AnswerOptions options) {
  if (has_template(options)) return std::make_unique<TemplateRows>(engine, std::move(options));
  return std::make_unique<OpenAiRows>(engine, std::move(options));
}

}  // namespace attn_run::batch
