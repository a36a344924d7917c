#include <nlohmann/json.hpp>

#include "attn_run/base/json_object.h"
#include "responses_api.h"

namespace attn_run::openai::responses_api {
namespace {

Json chat_content(Json content) {
  if (!content.is_array()) return content;
  for (Json& part : content) {
    const auto type = JsonObject(part).need<std::string>("type");
    if (type == "input_text" || type == "output_text") part["type"] = "text";
  }
  return content;
}

void add_input_item(const Json& item, Json& messages) {
  const JsonObject fields(item);
  const auto type = fields.get<std::string>("type", "message");
  if (type == "message") {
    messages.push_back({{"role", fields.need<std::string>("role")},
                        {"content", chat_content(item.value("content", Json()))}});
  } else if (type == "function_call") {
    if (messages.empty() || messages.back()["role"] != "assistant")
      messages.push_back({{"role", "assistant"}});
    const Json function{{"name", fields.need<std::string>("name")},
                        {"arguments", fields.need<std::string>("arguments")}};
    messages.back()["tool_calls"].push_back(
        {{"id", fields.need<std::string>("call_id")}, {"type", "function"}, {"function", function}});
  } else if (type == "function_call_output") {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", fields.need<std::string>("call_id")},
                        {"content", chat_content(item.value("output", Json()))}});
  } else if (type != "reasoning") {
    fields.refuse("type", "message, function_call and function_call_output");
  }
}

Json chat_messages(const Json& body) {
  Json messages = Json::array();
  if (const auto instructions = JsonObject(body).find<std::string>("instructions"))
    messages.push_back({{"role", "system"}, {"content", *instructions}});
  const Json input = body.value("input", Json());
  if (input.is_string()) {
    messages.push_back({{"role", "user"}, {"content", input}});
    return messages;
  }
  if (!input.is_array() || input.empty())
    fail("`input` must be text or a list of items, but is {}", excerpt(input));
  for (size_t index = 0; index < input.size(); ++index)
    in_context(
        fmt::format("input item {}", index + 1), [&] { add_input_item(input[index], messages); }, "input");
  return messages;
}

// {"type": T, ...} becomes {"type": T, T: {...}}.
Json nested(const Json& flat) {
  if (!flat.is_object()) return flat;
  const auto type = JsonObject(flat).need<std::string>("type");
  Json details = Json::object();
  for (const auto& [name, value] : flat.items()) {
    if (name != "type" && !value.is_null()) details[name] = value;
  }
  return {{"type", type}, {type, std::move(details)}};
}

void add_text_settings(const Json& text, Json& chat) {
  constexpr std::string_view known[] = {"format", "verbosity"};
  JsonObject(text).allow_keys(known);
  chat["response_format"] = nested(text.value("format", Json()));
  chat["verbosity"] = text.value("verbosity", Json());
}

void add_included(const std::vector<std::string>& names, Json& chat) {
  for (const std::string& name : names) {
    // The others name parts that our output never has.
    if (name == "message.output_text.logprobs") chat["logprobs"] = true;
  }
}

void add_setting(const Json& body, const std::string& name, Json& chat) {
  const Json& value = body[name];
  if (name == "max_output_tokens") {
    chat["max_completion_tokens"] = value;
  } else if (name == "tools" && value.is_array()) {
    for (const Json& tool : value) chat[name].push_back(nested(tool));
  } else if (name == "tool_choice") {
    chat[name] = nested(value);
  } else if (name == "text") {
    add_text_settings(value, chat);
  } else if (name == "reasoning") {
    if (const auto effort = JsonObject(value).find<std::string>("effort")) chat["reasoning_effort"] = *effort;
  } else if (name == "include") {
    add_included(JsonObject(body).need<std::vector<std::string>>(name), chat);
  } else if (name == "previous_response_id" || name == "conversation") {
    fail("the server keeps no responses. Send the whole conversation as the input.");
  } else if (name == "messages" || name == "prompt" || name == "n" || name == "samples") {
    fail("/v1/responses takes one input, and gives one answer; leave it out");
  } else if (name != "input" && name != "instructions" && !(name == "truncation" && value == "disabled")) {
    chat[name] = value;
  }
}

}  // namespace

Json as_chat(const Json& body) {
  if (!body.is_object()) fail("expected an object with input");
  Json chat{{"messages", chat_messages(body)}, {"n", 1}};
  for (const auto& member : body.items()) {
    if (!member.value().is_null()) in_setting(member.key(), [&] { add_setting(body, member.key(), chat); });
  }
  return chat;
}

Json repeated_settings(const Json& body) {
  Json settings{{"instructions", nullptr},
                {"max_output_tokens", nullptr},
                {"metadata", Json::object()},
                {"parallel_tool_calls", true},
                {"temperature", nullptr},
                {"top_p", nullptr},
                {"text", {{"format", {{"type", "text"}}}}},
                {"tool_choice", "auto"},
                {"tools", Json::array()}};
  for (const auto& member : settings.items()) {
    if (const Json* given = find_field(body, member.key())) member.value() = *given;
  }
  return settings;
}

}  // namespace attn_run::openai::responses_api
