#include "attn_run/batch/requests.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "answers.h"
#include "attn_run/base/error.h"
#include "attn_run/jinja/template.h"
#include "fields.h"
#include "file_names.h"
#include "openai.h"
#include "truncate.h"

namespace attn_run::batch {
namespace {

// The fields of a request: the three that can hold its prompt, then the settings.
constexpr size_t prompt_fields = 3;

std::vector<std::string> request_field_names() {
  std::vector<std::string> names{"prompt", "prompt_ids", "messages"};
  for (const RequestField& field : request_fields()) names.emplace_back(field.name);
  return names;
}

void set_prompt(Request& request, const Json& fields) {
  const Json* text = find_field(fields, "prompt");
  const Json* ids = find_field(fields, "prompt_ids");
  const Json* messages = find_field(fields, "messages");
  const int given = (text ? 1 : 0) + (ids ? 1 : 0) + (messages ? 1 : 0);
  if (given == 0) {
    fail(
        "the request has no prompt, prompt_ids or messages, or that cell is empty. To build one from other "
        "fields, give a template: "
        "--prompt '{{{{ field }}}}'.");
  }
  if (given > 1) fail("the request has more than one of prompt, prompt_ids and messages. Keep one.");
  if (text) request.prompt.content = text_field(fields, "prompt");
  if (ids) request.prompt.content = in_context("prompt_ids", [&] { return parse_token_ids(*ids); });
  if (messages) request.prompt.content = parse_messages(*messages);
}

// The fields without which a template cannot be filled, found by trying.
std::vector<std::string> required_fields(const jinja::Template& form) {
  constexpr size_t most_to_try = 64;
  if (form.variables().size() > most_to_try) return form.variables();
  const auto error_without = [&](const std::string& missing) -> std::string {
    Json row = Json::object();
    for (const std::string& name : form.variables()) {
      if (name != missing) row[name] = "1";
    }
    try {
      form.fill(row);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  std::vector<std::string> required;
  for (const std::string& name : form.variables()) {
    const std::string error = error_without(name);
    if (!error.empty() && error != error_without("")) required.push_back(name);
  }
  return required;
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Value>
Json unless_default(const Value& value) {
  return value == Value() ? Json() : Json(value);
}

Json describe(const Request& request) {
  return {{"--system", or_null(request.prompt.system)},
          {"--raw", unless_default(request.prompt.raw)},
          {"--bos", or_null(request.prompt.bos)},
          {"--think", unless_default(request.prompt.think)},
          {"--date", or_null(request.prompt.date)},
          {"--max-tokens", request.max_tokens ? Json(*request.max_tokens) : Json(-1)},
          {"--stop", unless_default(request.stops)},
          {"--ignore-eos", unless_default(request.ignore_eos)},
          {"--choice", unless_default(request.choices)},
          {"--json-schema", request.json_schema ? *request.json_schema : Json()},
          {"--logprobs", or_null(request.logprobs)},
          {"--samples", request.samples},
          {"--seed", request.seed.value_or(0)},
          {"--temperature", or_null(request.temperature)},
          {"--top-k", or_null(request.top_k)},
          {"--top-p", or_null(request.top_p)},
          {"--min-p", or_null(request.min_p)},
          {"--repetition-penalty", or_null(request.repetition_penalty)},
          {"--presence-penalty", unless_default(request.presence_penalty)},
          {"--frequency-penalty", unless_default(request.frequency_penalty)},
          {"--logit-bias", unless_default(request.logit_bias)}};
}

class RequestWorkload final : public Workload {
 public:
  RequestWorkload(const Model& model, RequestOptions options)
      : model_(model),
        planner_(model),
        options_(std::move(options)),
        meta_(options_.keep, !options_.prompt_template) {
    if (options_.prompt_template) template_.emplace(*options_.prompt_template, jinja::Dialect::row);
    run_seed_ = options_.defaults.seed.value_or(0);
    settings_ = describe(options_.defaults);
    options_.defaults.seed.reset();  // From here on, a seed in a request is the row's own.
    check_fields_named();
  }

  RowOptions row_options() const override {
    RowOptions rows{.known = template_ ? template_->variables() : field_names_};
    if (!template_) {
      for (size_t i = 0; i < prompt_fields; ++i) rows.needed.push_back({field_names_[i]});
    } else if (const std::vector<std::string> required = required_fields(*template_); !required.empty()) {
      rows.needed = {required};
      rows.text_field = required.front();
    } else {
      for (const std::string& name : rows.known) rows.needed.push_back({name});
      rows.text_field = rows.known.empty() ? "text" : rows.known.front();
    }
    rows.known.insert(rows.known.end(), meta_.kept().begin(), meta_.kept().end());
    return rows;
  }

  Json settings() const override {
    Json all{{"--prompt", or_null(options_.prompt_template)},
             {"--keep", meta_.setting()},
             {"--truncate", or_null(options_.truncate)}};
    all.update(settings_);
    return all;
  }

  void check_settings(const InputRow& first) const override {
    Request probe = options_.defaults;
    probe.prompt.content = std::string("a");
    if (!template_) {
      // Rows bring their own form of prompt, and perhaps their own temperature.
      probe.prompt = {.content = std::vector<TokenId>{0}};
      if (!first.error.empty() || is_openai(first) || first.fields.contains("temperature"))
        probe.temperature = 1;
    }
    if (planner_.plan(std::move(probe))->has_idle_filter())
      spdlog::warn("--top-k, --top-p and --min-p do nothing for greedy rows. Set --temperature above 0.");
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, template_ ? std::span<const std::string>() : field_names_);
    if (template_) return;
    for (const char* name : {"messages", "choices", "stop", "logit_bias"}) parse_cell(fields, name);
  }

  bool wants_names() const override { return options_.make_witness != nullptr; }

  size_t result_count(const InputRow& row) const override {
    if (is_openai(row)) return 1;
    const Json* samples = template_ ? nullptr : find_field(row.fields, "samples");
    if (samples == nullptr) return options_.defaults.samples;
    try {
      Request request;
      set_field(request, "samples", *samples);
      return request.samples;
    } catch (const Error&) {
      return 1;
    }
  }

  Json identify(const Source& source) const override {
    return is_openai(source.row) ? openai::identify(source.row) : Workload::identify(source);
  }

  uint64_t seed(const InputRow& row) const override {
    return !template_ && find_field(row.fields, "seed") != nullptr ? 0 : derive_seed(run_seed_, row.number);
  }

  std::unique_ptr<Task> start(const Item& item) override {
    const Source& source = *item.source;
    if (is_openai(source.row)) return start_openai(source);
    const Planned& planned = plan_once(item.source);
    auto task =
        std::make_unique<Answers>(model_, options_.make_witness, [extras = planned.extras](auto answers) {
          Json members = answers.front()->to_json();
          members.update(extras);
          return members;
        });
    task->add(planned.plan, planned.plan->request.seed.value_or(seed(source.row)), item.sample,
              source.results > 1 ? FileNames::of_sample(source.name, item.sample) : source.name);
    return task;
  }

  Json failure(const Item& item, const std::string& message) const override {
    if (is_openai(item.source->row)) return openai::failure(message);
    Json members = Workload::failure(item, message);
    if (item.source->results > 1) members["sample"] = item.sample;
    return members;
  }

 private:
  // What a row's samples share.
  struct Planned {
    std::shared_ptr<const Source> source;
    std::shared_ptr<const Plan> plan;
    Json extras;  // members of each result
    std::optional<Error> error;
  };

  bool is_openai(const InputRow& row) const { return !template_ && openai::is_line(row.fields); }

  void check_fields_named() const {
    if (template_ && template_->variables().empty())
      spdlog::warn("the template names no field, so every row gets the same prompt. Write one as {}.",
                   "{{ text }}");
    if (!options_.truncate) return;
    const std::vector<std::string> used =
        template_ ? template_->variables() : std::vector<std::string>{"prompt"};
    if (std::ranges::find(used, *options_.truncate) != used.end()) return;
    fail_usage("--truncate: expected one of the prompt's fields, {}, but found {}", excerpt(used),
               excerpt(*options_.truncate));
  }

  Request make_request(const Json& fields) const {
    Request request = options_.defaults;
    if (template_) {
      jinja::Rendered rendered = template_->render({.data = &fields});
      request.prompt.content = std::move(rendered.text);
      request.prompt.literal = std::move(rendered.data);
      return request;
    }
    set_prompt(request, fields);
    for (const auto& [name, value] : fields.items()) set_field(request, name, value);
    return request;
  }

  const Planned& plan_once(const std::shared_ptr<const Source>& source) {
    try {
      if (source != planned_.source) planned_ = plan(source);
    } catch (const Error& error) {
      planned_ = {.source = source, .error = error};
    }
    if (planned_.error) throw Error(*planned_.error);
    return planned_;
  }

  Planned plan(const std::shared_ptr<const Source>& source) {
    const Json& fields = source->row.fields;
    Json meta = meta_.of(fields, [&](const std::string& name) {
      return !template_ && std::ranges::find(field_names_, name) != field_names_.end();
    });
    const Fitted fitted = options_.truncate
                              ? plan_truncated(model_, planner_, fields, *options_.truncate,
                                               [&](const Json& row) { return make_request(row); })
                              : Fitted{planner_.plan(make_request(fields))};
    Json extras = Json::object();
    if (fitted.truncated_tokens > 0) extras["truncated_tokens"] = fitted.truncated_tokens;
    if (!meta.is_null()) extras["meta"] = std::move(meta);
    return {source, fitted.plan, std::move(extras)};
  }

  std::unique_ptr<Task> start_openai(const Source& source) const {
    openai::Call call = openai::parse(source.row.fields, options_.defaults);
    auto task = std::make_unique<Answers>(
        model_, options_.make_witness,
        [this, number = source.row.number, is_chat = call.is_chat, name = call.model](auto answers) {
          return openai::response(model_, number, is_chat, name, answers);
        });
    const bool several = call.requests.size() > 1 || call.requests.front().samples > 1;
    size_t index = 0;
    for (Request& request : call.requests) {
      const uint64_t own = request.seed.value_or(seed(source.row));
      const uint64_t request_seed = index == 0 ? own : derive_seed(~own, index);
      const std::shared_ptr<const Plan> planned = planner_.plan(std::move(request));
      for (size_t sample = 0; sample < planned->request.samples; ++sample, ++index)
        task->add(planned, request_seed, sample,
                  several ? FileNames::of_sample(source.name, index) : source.name);
    }
    return task;
  }

  const Model& model_;
  Planner planner_;
  RequestOptions options_;
  Meta meta_;
  const std::vector<std::string> field_names_ = request_field_names();
  std::optional<jinja::Template> template_;
  uint64_t run_seed_;
  Json settings_;
  Planned planned_;  // the latest
};

}  // namespace

std::unique_ptr<Workload> make_request_workload(const Model& model, RequestOptions options) {
  return std::make_unique<RequestWorkload>(model, std::move(options));
}

}  // namespace attn_run::batch
