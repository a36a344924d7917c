#include "attn_run/batch/requests.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "answers.h"
#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "fields.h"
#include "file_names.h"
#include "meaning.h"
#include "openai.h"
#include "row_form.h"
#include "truncate.h"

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

Json or_null(const std::optional<std::string>& text) { return text ? Json(*text) : Json(); }

class RequestWorkload final : public Workload {
 public:
  RequestWorkload(const Model& model, RequestOptions options)
      : model_(model),
        planner_(model),
        options_(std::move(options)),
        form_(options_.prompt_template, options_.defaults),
        meta_(options_.keep, !form_.has_prompt()),
        meanings_(model),
        budget_{options_.witness_bytes} {
    run_seed_ = options_.defaults.seed.value_or(0);
    for (const RequestField& field : request_fields()) {
      if (field.get != nullptr) settings_[field.name] = field.get(options_.defaults);
    }
    options_.defaults.seed.reset();  // From here on, a seed in a request is the row's own.
    check_fields_named();
  }

  RowOptions row_options() const override {
    RowOptions rows{.known = form_.variables()};
    if (!form_.has_prompt()) {
      rows.known.insert(rows.known.end(), field_names_.begin(), field_names_.end());
      for (const std::string_view name : prompt_fields) rows.needed.push_back({std::string(name)});
    } else if (const std::vector<std::string> required = form_.required(); !required.empty()) {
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
    Json all{{"prompt", or_null(options_.prompt_template)},
             {"keep", meta_.setting()},
             {"truncate", or_null(options_.truncate)}};
    all.update(settings_);
    return all;
  }

  void check_settings(const InputRow& first) const override {
    Request probe = options_.defaults;
    probe.prompt.content = std::string("a");
    if (!form_.has_prompt()) {
      // Rows bring their own form of prompt, and perhaps their own temperature.
      probe.prompt = {.content = std::vector<TokenId>{0}};
      if (!first.error.empty() || is_openai(first) || first.fields.contains("temperature"))
        probe.temperature = 1;
    }
    if (planner_.plan(std::move(probe))->has_idle_filter())
      spdlog::warn(
          spell("`top_k`, `top_p` and `min_p` do nothing for greedy rows. Set `temperature` above 0."));
  }

  void check_shareable() const override {
    if (options_.drew_seed) fail_usage("`seed` random would give each worker another seed. Give a number.");
  }

  Json join_output(const std::optional<Json>& first_line) override {
    const Json* recorded = first_line ? find_field(*first_line, "run_seed") : nullptr;
    if (recorded != nullptr && recorded->is_number_unsigned() && options_.drew_seed)
      settings_["seed"] = run_seed_ = recorded->get<uint64_t>();
    if (options_.drew_seed) spdlog::info("the seed is {}", run_seed_);
    const bool records = options_.drew_seed || (recorded != nullptr && *recorded == run_seed_);
    return first_line && records ? Json{{"run_seed", run_seed_}} : Json::object();
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, form_.has_prompt() ? std::span<const std::string>() : field_names_);
    if (form_.has_prompt()) return;
    for (const char* name : {"messages", "choices", "stop", "logit_bias"}) parse_cell(fields, name);
  }

  bool wants_names() const override { return options_.make_witness != nullptr; }

  size_t result_count(const InputRow& row) const override {
    if (is_openai(row)) return 1;
    const Json* samples = form_.has_prompt() ? nullptr : find_field(row.fields, "samples");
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
    return !form_.has_prompt() && find_field(row.fields, "seed") != nullptr
               ? 0
               : derive_seed(run_seed_, row.number);
  }

  std::unique_ptr<Task> start(const Item& item) override {
    const Source& source = *item.source;
    if (is_openai(source.row)) return start_openai(source);
    const Planned& planned = plan_once(item.source);
    auto task = std::make_unique<Answers>(model_, options_.make_witness, budget_,
                                          [extras = planned.extras](auto answers) {
                                            Json members = answers.front()->to_json();
                                            members.update(extras);
                                            return members;
                                          });
    task->add(planned.plan, planned.plan->request.seed.value_or(seed(source.row)), item.sample,
              source.results > 1 ? FileNames::of_sample(source.name, item.sample) : source.name);
    return task;
  }

  std::string_view new_meaning(const InputRow& row) const override {
    const Json& fields = row.fields;
    std::string_view reason = form_.new_meaning(fields);
    if (reason.empty() && is_openai(row)) reason = openai::new_meaning(model_, fields);
    const Json* messages = form_.has_prompt() ? nullptr : find_field(fields, "messages");
    if (reason.empty() && messages != nullptr) reason = meaning::of_messages(model_, conversation_of(fields));
    if (!reason.empty()) return reason;
    if (is_openai(row)) return meanings_.of(parse_openai(fields).requests.front());
    // Making the request is most of what this costs.
    const bool has_choices = !options_.defaults.choices.empty() || fields.contains("choices");
    return has_choices || meanings_.drops_system() ? meanings_.of(make_request(fields)) : "";
  }

  bool still_stands(const Item& item, std::string_view line, std::string_view setting) override {
    const bool fills_context = line.find(full_context_) != line.npos;
    if (fills_context || !setting.empty()) {
      try {
        start(item);
      } catch (const Error& error) {
        if (setting.empty()) throw Error(meaning::outdated(meaning::full_context));
        fail("has a result, but would fail with this {}: {}", spell_name(setting), error.what());
      }
    }
    const bool is_call = is_openai(item.source->row);
    if (is_call && openai::lacks_sampled_token(line)) throw Error(meaning::outdated(meaning::sampled_token));
    if (setting.empty() && !options_.has_file) return true;

    const Json result = parse_exact_json(line);
    const std::vector<std::string> files = result.value("dumps", std::vector<std::string>());
    if (options_.has_file && !std::ranges::all_of(files, options_.has_file)) return false;
    if (is_call) {
      return setting != "max_tokens" ||
             openai::stands_with_limit(item.source->row.fields, result, options_.defaults.max_tokens);
    }
    return setting.empty() || stands_in_plan(result, plan_once(item.source), setting);
  }

  Json failure(const Item& item, const std::string& message) override {
    if (is_openai(item.source->row)) return openai::failure(message);
    Json members = Workload::failure(item, message);
    if (item.source->results > 1) members["sample"] = item.sample;
    if (Json meta = meta_of(item.source->row.fields); !meta.is_null()) members["meta"] = std::move(meta);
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

  bool is_openai(const InputRow& row) const { return !form_.has_prompt() && openai::is_line(row.fields); }

  // A limit changes no token before it, so a text stands if its prompt is the same and it ends where it did.
  bool stands_in_plan(const Json& result, const Planned& planned, std::string_view setting) const {
    const size_t cut = planned.extras.value("truncated_tokens", size_t{0});
    if (result.value("truncated_tokens", size_t{0}) != cut || (cut > 0 && setting == "truncate"))
      return false;
    if (!planned.plan->choices.empty()) return true;
    const size_t tokens = result.value("token_ids", Json::array()).size();
    const size_t most = planned.plan->max_tokens;
    // Only an error of --truncate asks for fewer tokens.
    if (tokens > most && !options_.truncate)
      fail("has {} tokens, and this {} would cut it short", tokens, spell_name(setting));
    return result.value("finish_reason", "") == "stop" ? tokens < most : tokens == most;
  }

  void check_fields_named() const {
    if (form_.has_prompt() && form_.variables().empty())
      spdlog::warn("the template names no field, so every row gets the same prompt. Write one as {}.",
                   "{{ text }}");
    if (!options_.truncate) return;
    std::vector<std::string> used = form_.variables();
    if (!form_.has_prompt()) used.emplace_back("prompt");
    if (std::ranges::find(used, *options_.truncate) != used.end()) return;
    fail_usage("`truncate`: expected one of the prompt's fields, {}, but found {}", excerpt(used),
               excerpt(*options_.truncate));
  }

  Request make_request(const Json& fields) const {
    Request request = options_.defaults;
    form_.fill(request, fields);
    if (form_.has_prompt()) return request;
    set_prompt(request.prompt, fields, prompt_field_of(fields));
    for (const auto& [name, value] : fields.items()) set_field(request, name, value);
    return request;
  }

  openai::Call parse_openai(const Json& fields) const {
    Request request = options_.defaults;
    form_.fill(request, fields);
    return openai::parse(fields, request, model_.defaults);
  }

  Json meta_of(const Json& fields) {
    if (fields.empty()) return nullptr;
    return meta_.of(fields, [&](const std::string& name) {
      return !form_.has_prompt() &&
             (std::ranges::count(field_names_, name) > 0 || joins_messages(fields, name));
    });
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
    Json meta = meta_of(fields);
    const Fitted fitted = options_.truncate
                              ? plan_truncated(model_, planner_, fields, *options_.truncate,
                                               [&](const Json& row) { return make_request(row); })
                              : Fitted{planner_.plan(make_request(fields))};
    Json extras = Json::object();
    if (fitted.truncated_tokens > 0) extras["truncated_tokens"] = fitted.truncated_tokens;
    if (!meta.is_null()) extras["meta"] = std::move(meta);
    return {source, fitted.plan, std::move(extras)};
  }

  std::unique_ptr<Task> start_openai(const Source& source) {
    openai::Call call = parse_openai(source.row.fields);
    auto task = std::make_unique<Answers>(model_, options_.make_witness, budget_,
                                          [this, number = source.row.number, form = call.form](auto answers) {
                                            return openai::response(model_, number, form, answers);
                                          });
    const bool several = call.requests.size() > 1 || call.form.choices_per_prompt > 1;
    size_t index = 0;
    for (Request& request : call.requests) {
      const uint64_t own = request.seed.value_or(seed(source.row));
      const uint64_t request_seed = index == 0 ? own : derive_seed(~own, index);
      const std::shared_ptr<const Plan> planned = planner_.plan(std::move(request));
      for (size_t sample = 0; sample < call.form.choices_per_prompt; ++sample, ++index)
        task->add(planned, request_seed, sample,
                  several ? FileNames::of_sample(source.name, index) : source.name);
    }
    return task;
  }

  const Model& model_;
  Planner planner_;
  RequestOptions options_;
  RowForm form_;
  Meta meta_;
  meaning::Requests meanings_;
  WitnessBudget budget_;
  const std::string full_context_ = fmt::format(R"("prompt_tokens":{},)", model_.config().context);
  const std::vector<std::string> field_names_ = request_field_names();
  uint64_t run_seed_;
  Json settings_;
  Planned planned_;  // the latest
};

}  // namespace

std::unique_ptr<Workload> make_request_workload(const Model& model, RequestOptions options) {
  return std::make_unique<RequestWorkload>(model, std::move(options));
}

}  // namespace attn_run::batch
