#include "answer_columns.h"

#include <algorithm>

#include "attn_run/base/json_object.h"
#include "attn_run/base/strings.h"

namespace attn_run::batch {
namespace {

// The properties that a schema names for its top level, in any of its branches.
std::vector<std::string> top_level_fields(const Json& root) {
  std::vector<std::string> names;
  std::vector<const Json*> schemas{&root};
  const auto add = [](auto& all, const auto& one) {
    if (std::ranges::count(all, one) == 0) all.push_back(one);
  };
  for (size_t i = 0; i < schemas.size(); ++i) {
    const Json& schema = *schemas[i];
    if (const Json* properties = find_field(schema, "properties")) {
      for (const auto& [name, inner] : properties->items()) add(names, name);
    }
    for (const char* keyword : {"allOf", "anyOf", "oneOf"}) {
      if (const Json* branches = find_field(schema, keyword)) {
        for (const Json& branch : *branches) add(schemas, &branch);
      }
    }
    try {
      if (const Json* target = find_field(schema, "$ref"))
        add(schemas, &root.at(Json::json_pointer(target->get<std::string>().erase(0, 1))));
    } catch (const Json::exception&) {
      // Whatever it leads to is still in `answer`.
    }
  }
  return names;
}

}  // namespace

std::vector<Column> answer_columns(const AnswerOptions& options, bool choices_are_templates,
                                   std::span<const std::string> settings) {
  const Request& request = options.defaults;
  const auto rows_set = [&](std::string_view name) { return std::ranges::count(settings, name) > 0; };
  std::vector<Column> columns{{"answer", "text"}};
  const auto add_if = [&](bool wanted, const std::string& member) {
    if (wanted) columns.push_back({member, member});
  };
  for (const std::string& choice : request.choices) {
    if (!choices_are_templates)
      columns.push_back({"p_" + std::string(trimmed(choice)), "choice_probs", choice});
  }
  if (request.json_schema) {
    for (const std::string& name : top_level_fields(*request.json_schema))
      columns.push_back({name, "json", name});
  }
  add_if(choices_are_templates || rows_set("choices"), "choice_probs");
  add_if(request.samples > 1 || rows_set("samples"), "sample");
  add_if(request.choices.empty() && !request.json_schema, "finish_reason");
  add_if(request.logprobs || rows_set("logprobs"), "logprobs");
  add_if(request.logprobs > 0U || rows_set("logprobs"), "top_logprobs");
  add_if(options.dumps && !options.dumps->paths.empty(), "dumps");
  return columns;
}

}  // namespace attn_run::batch
