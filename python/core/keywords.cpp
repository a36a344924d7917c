#include "keywords.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/utf8.h"
#include "cli/dump_options.h"
#include "cli/model_options.h"

namespace attn_run::python {
namespace {

// top_keys for --top-keys.
std::string keyword_of(const Option& option) {
  std::string name = option.names().back().substr(2);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<std::string> keywords_of(const Options& options) {
  std::vector<std::string> names;
  for (const Option& option : options.all()) names.push_back(keyword_of(option));
  return names;
}

// As it would be typed after the flag. A float is refused, since head 5.10 would become 5.1.
std::string as_argument(const Option& option, const Json& value) {
  if (value.is_string()) return value;
  if (value.is_number_integer() || (value.is_number() && option.value_name == "SIZE")) return value.dump();
  if (value.is_array() && std::ranges::all_of(value, &Json::is_string))
    return fmt::format("{}", fmt::join(value.get<std::vector<std::string>>(), ","));
  fail("expected {}, but found {}", option.value_name == "N" ? "a whole number" : "text", excerpt(value));
}

void set_options(const Options& options, const std::string& keywords) {
  const Json given = parse_json(keywords);
  for (const Option& option : options.all()) {
    const auto value = given.find(keyword_of(option));
    if (value == given.end() || value->is_null()) continue;
    in_setting(value.key(), [&] {
      if (!option.value_name.empty()) return option.set({as_argument(option, *value)});
      if (!value->is_boolean()) fail("expected True or False, but found {}", excerpt(*value));
      if (*value == true) option.set({});
    });
  }
}

Options options_of(ModelOptions& model) {
  Options options;
  model.declare(options);
  model.declare_draft(options);
  model.declare_batching(options);
  return options;
}

Options options_of(DumpOptions& dumps) {
  Options options;
  dumps.declare(options, "");
  return options;
}

}  // namespace

std::vector<std::string> model_keywords() {
  ModelOptions model;
  return keywords_of(options_of(model));
}

std::vector<std::string> attention_keywords() {
  DumpOptions dumps;
  std::vector<std::string> names = keywords_of(options_of(dumps));
  std::erase_if(names, [](const std::string& name) { return name.ends_with("_attention"); });
  names.emplace_back("stack");
  return names;
}

std::map<std::string, bool> request_keywords() {
  std::map<std::string, bool> all;
  for (const RequestField& field : request_fields()) all.emplace(field.name, field.in_json);
  return all;
}

void check_keyword(const std::string& name, const std::vector<std::string>& known) {
  if (std::ranges::count(known, name) > 0) return;
  const std::string hint = suggestion(name, known);
  const std::string advice = hint.empty() ? fmt::format(" There are {}.", fmt::join(known, ", ")) : hint;
  throw Error(fmt::format("there is no option {}.{}", printable(name), advice), Error::Kind::usage, name);
}

EngineOptions read_engine_options(const std::string& keywords) {
  ModelOptions model;
  set_options(options_of(model), keywords);
  return model.engine_options();
}

DumpOptions read_dump_options(const std::string& keywords) {
  DumpOptions dumps;
  set_options(options_of(dumps), keywords);
  return dumps;
}

std::optional<AttentionKind> read_stack(const std::string& keywords) {
  ModelOptions model;
  Options options;
  model.declare_stack(options);
  set_options(options, keywords);
  return model.stack();
}

Request read_request(const std::string& keywords) {
  const Json given = parse_exact_json(keywords);
  Request request;
  for (const std::string_view name : prompt_fields) {
    if (given.contains(name)) set_prompt(request.prompt, given, name);
  }
  for (const RequestField& field : request_fields()) {
    const auto value = given.find(field.name);
    if (value == given.end() || value->is_null()) continue;
    in_setting(field.name, [&] { field.set(request, with_rounded_numbers(*value)); });
  }
  return request;
}

}  // namespace attn_run::python
