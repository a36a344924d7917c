#include "row_form.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/strings.h"
#include "attn_run/batch/requests.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

constexpr std::string_view prompt_setting = "prompt";
constexpr std::string_view messages_setting = "messages";
constexpr std::string_view system_setting = "system";
constexpr std::string_view choice_setting = "choices";

bool has_null(const Json& value) {
  return value.is_null() || (value.is_structured() && std::ranges::any_of(value, has_null));
}

// With `stand_in` for each null, at any depth; without one, the nulls are left out.
Json replace_nulls(const Json& value, const std::optional<Json>& stand_in) {
  if (!value.is_structured()) return value;
  Json result(value.type());
  for (const auto& [name, item] : value.items()) {
    if (item.is_null() && !stand_in && value.is_object()) continue;
    Json kept = item.is_null() ? stand_in.value_or(item) : replace_nulls(item, stand_in);
    if (value.is_object()) {
      result.get_ref<Json::object_t&>().emplace_back(name, std::move(kept));
    } else {
      result.push_back(std::move(kept));
    }
  }
  return result;
}

// Whether the template only asks about the nulls, as `{% if note %}` does, and prints none of them.
bool only_tests_nulls(const jinja::Template& form, const Json& fields) {
  try {
    const std::string text = form.fill(fields);
    return text == form.fill(replace_nulls(fields, Json(false))) ||
           lower_case(text).find("none") == text.npos;
  } catch (const Error&) {
    return false;
  }
}

std::string message_place(size_t index) {
  return fmt::format("{}: message {}", spell_name(messages_setting), index + 1);
}

}  // namespace

bool has_braces(std::string_view text) {
  const auto has = [&](std::string_view open, std::string_view close) {
    return text.find(close, text.find(open)) != text.npos;
  };
  return has("{{", "}}") || has("{%", "%}");
}

// Jinja would print a null as "None". Here it is a missing field: an Error, or a case for `default`.
jinja::Rendered render_row(const jinja::Template& form, const Json& fields) {
  if (!has_null(fields)) return form.render({.data = &fields});
  try {
    const Json present = replace_nulls(fields, std::nullopt);
    return form.render({.data = &present});
  } catch (const Error& error) {
    if (only_tests_nulls(form, fields)) return form.render({.data = &fields});
    fail("{} A field that is null counts as missing.", error.what());
  }
}

void add_names(std::vector<std::string>& all, const std::vector<std::string>& more) {
  const size_t known = all.size();
  for (const std::string& name : more) {
    if (std::ranges::count(std::span(all).first(known), name) == 0) all.push_back(name);
  }
}

RowOptions template_row_options(const std::vector<std::string>& variables,
                                const std::vector<std::string>& required) {
  const std::vector<std::string>& names = required.empty() ? variables : required;
  RowOptions rows{.known = variables, .text_field = names.empty() ? "text" : names.front()};
  if (!required.empty()) rows.needed = {names};
  for (size_t i = 0; required.empty() && i < names.size(); ++i) rows.needed.push_back({names[i]});
  return rows;
}

RowForm::RowForm(const std::optional<std::string>& prompt, const Request& defaults)
    : has_messages_(std::holds_alternative<Messages>(defaults.prompt.content)),
      has_prompt_(prompt || has_messages_) {
  if (prompt) add(prompt_setting, *prompt);
  // From the last, which is the likeliest to hold the row's text.
  for (size_t i = has_messages_ ? std::get<Messages>(defaults.prompt.content)->size() : 0; i-- > 0;) {
    const auto content = std::get<Messages>(defaults.prompt.content)->at(i)["content"].get<std::string>();
    if (content.find("{{") != content.npos || content.find("{%") != content.npos)
      in_context(message_place(i), [&] { add(messages_setting, content, i); });
  }
  if (const auto& system = defaults.prompt.system; system && has_braces(*system))
    in_setting(system_setting, [&] { add(system_setting, *system); });
  for (size_t i = 0; i < defaults.choices.size(); ++i) {
    if (has_braces(defaults.choices[i]))
      in_setting(choice_setting, [&] { add(choice_setting, defaults.choices[i], i); });
  }
}

void RowForm::add(std::string_view setting, const std::string& source, size_t index) {
  parts_.push_back({setting, {source, jinja::Dialect::row}, index});
  add_names(variables_, parts_.back().form.variables());
  add_names(required_, parts_.back().form.required());
}

// A row that is a request may bring its own system text or choices.
bool RowForm::is_overridden(const Part& part, const Json& fields) const {
  return !has_prompt_ && find_field(fields, part.setting) != nullptr;
}

bool RowForm::fills_choices() const { return std::ranges::count(parts_, choice_setting, &Part::setting) > 0; }

bool RowForm::takes_choices_from(const Json& fields) const {
  return !has_prompt_ && find_field(fields, choice_setting) != nullptr;
}

void RowForm::fill(Request& request, const Json& fields) const {
  const auto messages =
      has_messages_ ? std::make_shared<Json>(*std::get<Messages>(request.prompt.content)) : nullptr;
  if (messages) request.prompt.content = messages;
  for (const Part& part : parts_) {
    if (part.setting == messages_setting) {
      messages->at(part.index)["content"] =
          in_context(message_place(part.index), [&] { return render_row(part.form, fields).text; });
    } else if (part.setting == prompt_setting && messages) {
      messages->push_back({{"role", "user"}, {"content", render_row(part.form, fields).text}});
    } else if (part.setting == prompt_setting) {
      jinja::Rendered rendered = render_row(part.form, fields);
      request.prompt.content = std::move(rendered.text);
      request.prompt.literal = std::move(rendered.data);
    } else if (!is_overridden(part, fields)) {
      std::string text = in_setting(part.setting, [&] { return render_row(part.form, fields).text; });
      (part.setting == system_setting ? request.prompt.system.emplace() : request.choices[part.index]) =
          std::move(text);
    }
  }
}

std::string_view RowForm::new_meaning(const Json& fields) const {
  if (has_messages_) return "";
  for (const Part& part : parts_) {
    if (part.setting != prompt_setting && !is_overridden(part, fields)) return meaning::braces;
  }
  if (!has_prompt_ || !has_null(fields)) return "";
  const jinja::Template& form = parts_.front().form;
  const std::string former = form.fill(fields);
  try {
    return render_row(form, fields).text == former ? "" : meaning::null_field;
  } catch (const Error&) {
    return meaning::null_field;
  }
}

}  // namespace attn_run::batch
