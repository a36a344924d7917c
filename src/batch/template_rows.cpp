#include "template_rows.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "answer_columns.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/math.h"
#include "calibration.h"
#include "file_names.h"
#include "row_dumps.h"
#include "truncate.h"

namespace attn_run::batch {
namespace {

// Null if the prompt has no messages.
Json conversation_setting(const PromptSpec& spec) {
  const auto* messages = std::get_if<Messages>(&spec.content);
  if (messages == nullptr) return nullptr;
  return {**messages, spec.tools ? *spec.tools : Json(), spec.documents ? *spec.documents : Json(),
          spec.continue_final_message};
}

Json or_null(const auto& setting) { return setting ? Json(*setting) : Json(); }

// A prompt that the model can answer.
std::string probe_text(const Model& model) {
  const std::optional<TokenId> mask = model.tokenizer.mask_token();
  return mask && !model.config().has(Stack::decoder) ? fmt::format("a {}", model.tokenizer.spelling(*mask))
                                                     : "a";
}

}  // namespace

bool has_template(const AnswerOptions& options) {
  return options.prompt_template || std::holds_alternative<Messages>(options.defaults.prompt.content);
}

TemplateRows::TemplateRows(const Engine& engine, AnswerOptions options)
    : Workload(options.keep, !has_template(options)),
      engine_(engine),
      options_(std::move(options)),
      form_(options_.prompt_template, options_.defaults),
      run_seed_(options_.defaults.seed.value_or(0)),
      settings_{{"prompt", or_null(options_.prompt_template)},
                {"keep", or_null(keep())},
                {"truncate", or_null(options_.truncate)},
                {"messages", conversation_setting(options_.defaults.prompt)}} {
  for (const RequestField& field : request_fields()) {
    if (field.get != nullptr) settings_[field.name] = field.get(options_.defaults);
  }
  if (const auto limit = output_limit(engine.model(), options_.defaults)) settings_["max_tokens"] = *limit;
  options_.defaults.seed.reset();  // From here on, a seed in a request is the row's own.
  if (options_.calibrate > 0) settings_["calibrate"] = options_.calibrate;
  if (options_.calibrate > 0 && form_.has_prompt() && options_.defaults.choices.empty())
    fail_usage("`calibrate` weighs choices, so give two or more, each with `choices`");
  check_fields_named();
  if (options_.dumps) check_dump_settings(engine, *options_.dumps);
}

void TemplateRows::check_fields_named() const {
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

RowOptions TemplateRows::row_options() const {
  return template_row_options(form_.variables(), form_.required());
}

void TemplateRows::check_settings(const InputRow& first) const {
  engine_.plan(probe(first))->warn_of_idle_filter();
}

void TemplateRows::check_shareable() const {
  if (options_.drew_seed) fail_usage("`seed` random would give each worker another seed. Give a number.");
}

Json TemplateRows::join_output(const std::optional<Json>& first_line) {
  const Json* recorded = first_line ? find_field(*first_line, "run_seed") : nullptr;
  if (recorded != nullptr && recorded->is_number_unsigned() && options_.drew_seed)
    settings_["seed"] = run_seed_ = recorded->get<uint64_t>();
  if (options_.drew_seed) spdlog::info("the seed is {}", run_seed_);
  const bool records = options_.drew_seed || (recorded != nullptr && *recorded == run_seed_);
  return first_line && records ? Json{{"run_seed", run_seed_}} : Json::object();
}

Json TemplateRows::study(Engine& engine, const Records& rows, const std::function<bool()>& go_on) {
  const auto labelled = [&](const std::shared_ptr<const Record>& record) {
    const std::shared_ptr<const Plan> found = plan(record).plan;
    return Labelled{found, labels_of(found->request, record->row.fields)};
  };
  return calibrate(engine, rows, labelled, go_on);
}

void TemplateRows::adopt(const Json& findings) {
  calibration_ = findings;
  settings_["calibrate"] = JsonObject(findings).need<std::string>("rows");
}

std::vector<Column> TemplateRows::columns(const std::vector<std::string>& fields) const {
  return answer_columns(options_, form_.fills_choices(),
                        form_.has_prompt() ? std::span<const std::string>() : fields);
}

Work TemplateRows::start(const Item& item) {
  const Record& record = *item.record;
  const Planned& planned = plan_once(item.record);
  Work work{.extras = planned.extras};
  const auto answer =
      add_answer(work, planned.plan, planned.plan->request.seed.value_or(seed(record.row)), item.sample,
                 record.results > 1 ? FileNames::of_sample(record.name, item.sample) : record.name);
  work.result = [answer] { return answer->to_json(); };
  return work;
}

std::string_view TemplateRows::new_meaning(const InputRow& row) const {
  const std::string_view reason = form_.new_meaning(row.fields);
  return reason.empty() ? meaning_of_request(row.fields) : reason;
}

bool TemplateRows::still_stands(const Item& item, std::string_view line, std::string_view setting) {
  const bool fills_context = line.find(full_context_) != line.npos;
  if (fills_context || !setting.empty()) {
    try {
      start(item);
    } catch (const Error& error) {
      if (setting.empty()) throw Error(meaning::outdated(meaning::full_context));
      fail("has a result, but would fail with this {}: {}", spell_name(setting), error.what());
    }
  }
  if (setting.empty() && !options_.dumps) return true;
  const Json result = parse_exact_json(line);
  if (options_.dumps && !has_its_dumps(result)) return false;
  return setting.empty() || stands_with(item, result, setting);
}

Request TemplateRows::probe(const InputRow& /*first*/) const {
  Request request = options_.defaults;
  if (!form_.has_messages()) request.prompt.content = probe_text(engine_.model());
  return request;
}

Request TemplateRows::make_request(const Json& fields) const {
  Request request = options_.defaults;
  form_.fill(request, fields);
  return request;
}

std::string_view TemplateRows::meaning_of_request(const Json& fields) const {
  const Request& usual = options_.defaults;
  const auto has = [&](std::string_view name) { return fields.contains(name); };
  if (usual.json_schema || usual.regex || has("json_schema") || has("regex") ||
      std::ranges::any_of(meaning::search_fields, has))
    return meanings_.of(make_request(fields));
  // Making the request is most of what this costs.
  const bool has_choices = !options_.defaults.choices.empty() || fields.contains("choices");
  return has_choices || meanings_.affects_texts() ? meanings_.of(make_request(fields)) : "";
}

bool TemplateRows::stands_with(const Item& item, const Json& result, std::string_view setting) {
  const Planned& planned = plan_once(item.record);
  const size_t cut = planned.extras.value("truncated_tokens", size_t{0});
  if (result.value("truncated_tokens", size_t{0}) != cut || (cut > 0 && setting == "truncate")) return false;
  // Truncation decides which of the first rows calibration can use.
  const bool moves_means = options_.calibrate > 0 && (setting == "calibrate" || setting == "truncate");
  if (!planned.plan->choices.empty()) return !moves_means;
  if (!planned.plan->masks.empty()) return result.value("finish_reason", "") == "stop";
  // Under another limit, another beam may win, and another token is forced.
  const bool limit_shapes_text = planned.plan->search.beams > 1 || planned.plan->request.forced_last;
  if (limit_shapes_text && setting == "max_tokens") return false;
  // A table has only their number.
  const size_t tokens = result.value("tokens", result.value("token_ids", Json::array()).size());
  const size_t most = planned.plan->max_tokens;
  // Only an error of --truncate asks for fewer tokens.
  if (tokens > most && !options_.truncate)
    fail("has {} tokens, and this {} would cut it short", tokens, spell_name(setting));
  return result.value("finish_reason", "") == "stop" ? tokens < most : tokens == most;
}

std::shared_ptr<Answer> TemplateRows::add_answer(Work& work, const std::shared_ptr<const Plan>& plan,
                                                 uint64_t seed, size_t sample,
                                                 const std::string& name) const {
  std::optional<RowDumps> dumps;
  if (options_.dumps) dumps.emplace(engine_, *options_.dumps, Extent::of_answer(*plan), name);
  const std::shared_ptr<Recorder> recorder = dumps ? dumps->recorder() : nullptr;
  auto answer = std::make_shared<Answer>(plan, seed, sample, Hooks{.reader = recorder});
  const auto then = [answer, dumps](Work& whole) {
    whole.tokens.output -= answer->plan().max_tokens - answer->result().token_ids.size();
    for (const double logprob : answer->result().choice_logprobs)
      whole.held = whole.held.value_or(0) + math::exp(logprob);
    if (dumps) dumps->write(answer->prompt_and_output(), whole);
  };
  if (work.parts.empty()) work.prompt = plan->prompt.ids;
  work.parts.push_back({answer, recorder ? recorder->most_bytes() : 0, then});
  work.tokens += {plan->prompt.ids.size(), plan->max_tokens};
  return answer;
}

const TemplateRows::Planned& TemplateRows::plan_once(const std::shared_ptr<const Record>& record) {
  try {
    if (record != planned_.record) planned_ = plan(record);
  } catch (const Error& error) {
    planned_ = {.record = record, .error = error};
  }
  if (planned_.error) throw Error(*planned_.error);
  return planned_;
}

const std::vector<std::string>& TemplateRows::labels_of(const Request& request, const Json& fields) const {
  return form_.takes_choices_from(fields) ? request.choices : options_.defaults.choices;
}

TemplateRows::Planned TemplateRows::plan(const std::shared_ptr<const Record>& record) {
  const Json& fields = record->row.fields;
  const Json meta = with_meta(Json::object(), fields);  // first, so that a misspelt prompt is named
  const auto calibrated = [&](const Json& row) {
    Request request = make_request(row);
    if (!calibration_.is_null() && !request.choices.empty())
      request.choice_means = calibrated_means(calibration_, labels_of(request, row));
    return request;
  };
  const Fitted fitted = options_.truncate
                            ? plan_truncated(engine_.planner(), fields, *options_.truncate, calibrated)
                            : Fitted{engine_.plan(calibrated(fields))};
  Json extras = Json::object();
  if (fitted.truncated_tokens > 0) extras["truncated_tokens"] = fitted.truncated_tokens;
  extras.update(meta);
  return {record, fitted.plan, std::move(extras)};
}

}  // namespace attn_run::batch
