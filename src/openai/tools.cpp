// The chat template shows the tools to the model. With tool_choice "auto" the model writes what it likes.
// Where a call is demanded, we begin the answer with the opening tag, and a JSON schema does the rest: it
// allows one of the tools' names, and after it only arguments that this tool accepts.
#include "tools.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/json_object.h"
#include "call_reader.h"

namespace attn_run::openai {
namespace {

// In templates whose models write calls as XML or as Python.
constexpr auto other_call_marks = std::to_array<std::string_view>(
    {"<function=", "<arg_key>", "<|tool_call_start|>", "<start_function_call>"});

std::string function_name(const Json& tool) {
  const JsonObject entry(tool);
  entry.allow_only("type", "function");
  return entry.need_child("function").need<std::string>("name");
}

std::vector<std::string> function_names(const Json& tools) {
  std::vector<std::string> names;
  for (const Json& tool : tools)
    names.push_back(
        in_context(fmt::format("tool {}", names.size() + 1), [&] { return function_name(tool); }));
  return names;
}

// Leaves the names that the choice allows, and returns whether it demands a call.
bool apply_choice(const Json& choice, std::vector<std::string>& names) {
  if (choice == "auto") return false;
  if (names.empty()) fail("{} needs tools, and there are none", excerpt(choice));
  if (choice == "required") return true;
  if (!choice.is_object())
    fail(R"(expected "none", "auto", "required" or a function, but found {})", excerpt(choice));
  const std::string name = function_name(choice);
  if (std::ranges::count(names, name) == 0)
    fail("{} is not among the tools {}", excerpt(name), excerpt(names));
  names = {name};
  return true;
}

// A $ref is a path from the root, so it must move with its schema.
void move_references(Json& schema, const std::string& place) {
  if (!schema.is_structured()) return;
  for (const auto& member : schema.items()) {
    Json& value = member.value();
    if (member.key() == "$ref" && value.is_string() && value.get<std::string>().starts_with('#')) {
      value = place + value.get<std::string>().substr(1);
    } else {
      move_references(value, place);
    }
  }
}

Json call_schema(const Json& tools, const std::vector<std::string>& names) {
  Json calls = Json::array();
  for (const Json& tool : tools) {
    const std::string name = function_name(tool);
    if (std::ranges::count(names, name) == 0) continue;
    const Json* given = find_field(tool["function"], "parameters");
    Json arguments = given != nullptr && !given->empty() ? *given : Json{{"const", Json::object()}};
    if (arguments.is_object()) arguments.emplace("type", "object");
    move_references(arguments, fmt::format("#/anyOf/{}/properties/arguments", calls.size()));
    calls.push_back({{"properties", {{"name", {{"const", name}}}, {"arguments", std::move(arguments)}}},
                     {"required", Json::array({"name", "arguments"})}});
  }
  return {{"anyOf", with_rounded_numbers(std::move(calls))}};
}

void begin_answer(PromptSpec& prompt, const std::string& start) {
  Json messages = *std::get<Messages>(prompt.content);
  messages.push_back({{"role", "assistant"}, {"content", start}});
  prompt.content = std::make_shared<const Json>(std::move(messages));
  prompt.continue_final_message = true;
}

void check_free_calls(const Request& request, const PromptFormat& format) {
  if (request.json_schema) {
    fail(R"(`response_format` would keep the model from calling `tools`. Leave out one of the two, or set )"
         R"(`tool_choice` to "required" or "none".)");
  }
  for (const std::string_view mark : other_call_marks) {
    if (!format.mentions(mark)) continue;
    fail(R"(this model writes calls to `tools` with {}, and attn-run reads only JSON. Set `tool_choice` to )"
         R"("required" or to a function.)",
         mark);
  }
}

}  // namespace

ToolUse offer_tools(const Json& body, const Model& model, Request& request) {
  const Json choice = find_field(body, "tool_choice") != nullptr ? body["tool_choice"] : Json("auto");
  if (choice == "none") return {};
  const auto tools = in_setting("tools", [&] { return parse_objects(body.value("tools", Json())); });
  ToolUse use;
  if (tools) use.names = in_setting("tools", [&] { return function_names(*tools); });
  const bool is_demanded = in_setting("tool_choice", [&] { return apply_choice(choice, use.names); });
  if (!tools) return {};
  request.prompt.tools = tools;

  // A special token never shows in the text.
  const PromptFormat& format = model.prompts.format();
  const std::optional<TokenId> tag = model.tokenizer.find(call_start);
  const bool has_tags = format.mentions(call_start) && !(tag && model.tokenizer.is_special(*tag));
  use.bare = is_demanded || !has_tags;
  if (is_demanded) {
    request.json_schema = std::make_shared<const Json>(call_schema(*tools, use.names));
    request.stops.clear();
    if (has_tags) begin_answer(request.prompt, std::string(call_start) + "\n");
    return use;
  }
  check_free_calls(request, format);
  if (!JsonObject(body).get("parallel_tool_calls", true)) request.stops.emplace_back(call_end);
  return use;
}

}  // namespace attn_run::openai
