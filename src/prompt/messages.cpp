#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/prompt/prompt.h"
#include "chat.h"

namespace attn_run {
namespace {

const std::string& string_field(const Json& object, const char* name) {
  if (!object.is_object()) fail("expected an object with \"{}\", but found {}.", name, excerpt(object));
  const auto field = object.find(name);
  if (field == object.end()) fail("\"{}\" is missing from {}.", name, excerpt(object));
  if (!field->is_string()) fail("\"{}\" is {}, but must be a string.", name, excerpt(*field));
  const auto& text = field->get_ref<const std::string&>();
  in_context(name, [&] { check_utf8(text); });
  return text;
}

std::string joined_parts(const Json& parts) {
  std::string text;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) text += '\n';
    text += in_context(fmt::format("content part {}", index + 1), [&] {
      if (string_field(parts[index], "type") != "text") {
        fail("its type is {}, but the model reads only \"text\".", excerpt(parts[index]["type"]));
      }
      return string_field(parts[index], "text");
    });
  }
  return text;
}

// Templates compare roles to the letter, and many pass over one that they do not know.
std::string usual_spelling(const std::string& role) {
  std::string folded = lower_case(role);
  std::erase(folded, ' ');
  if (folded.empty()) fail("\"role\" is empty. Use system, user or assistant.");
  return std::ranges::count(standard_roles, folded) > 0 ? folded : role;
}

// OpenAI sends a call's arguments as JSON in a string. A template would quote that again.
void check_tool_call(Json& call) {
  Json& function = call.is_object() && call.contains("function") ? call["function"] : call;
  string_field(function, "name");
  const auto arguments = function.find("arguments");
  if (arguments == function.end() || !arguments->is_string()) return;
  const auto& text = arguments->get_ref<const std::string&>();
  Json parsed =
      text.empty() ? Json::object() : in_context("arguments", [&] { return parse_exact_json(text); });
  if (!parsed.is_object()) fail("\"arguments\" holds {}, but must hold a JSON object.", excerpt(parsed));
  *arguments = std::move(parsed);
}

// Templates ask whether a field is there, so a null would count as one.
void drop_unset_fields(Json& message) {
  Json::object_t kept;
  for (auto& [name, value] : message.get_ref<Json::object_t&>()) {
    if (!value.is_null() && (name != "tool_calls" || value != Json::array()))
      kept.emplace_back(name, std::move(value));
  }
  message = std::move(kept);
}

// Servers have three names for a message's reasoning, and templates read two of them.
void alias_reasoning(Json& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (!message.contains(name)) continue;
    const Json reasoning = message[name];
    if (!message.contains("thinking")) message["thinking"] = reasoning;
    message["reasoning_content"] = reasoning;
    return;
  }
}

void check_message(Json& message) {
  message["role"] = usual_spelling(string_field(message, "role"));
  if (message.contains("tool_calls") && message["content"].is_null()) message["content"] = "";
  if (message.contains("content") && message["content"].is_array())
    message["content"] = joined_parts(message["content"]);
  string_field(message, "content");
  drop_unset_fields(message);
  alias_reasoning(message);
  if (!message.contains("tool_calls")) return;
  Json& calls = message["tool_calls"];
  if (!calls.is_array()) fail("\"tool_calls\" is {}, but must be a list.", excerpt(calls));
  for (size_t index = 0; index < calls.size(); ++index)
    in_context(fmt::format("tool call {}", index + 1), [&] { check_tool_call(calls[index]); });
}

void refuse_other_keys(const Json& object, std::span<const std::string_view> known) {
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) > 0) continue;
    fail("the key {} would be ignored. A conversation may have only: {}.", excerpt(key),
         fmt::join(known, ", "));
  }
}

void set_conversation_key(PromptSpec& spec, const Json& object, const std::string& key) {
  const Json& value = object[key];
  if (key == "tools" || key == "documents") {
    (key == "tools" ? spec.tools : spec.documents) = in_context(key, [&] { return parse_objects(value); });
  } else if (key == "system") {
    if (spec.system) fail("\"system\" is given here and as an option too. Leave out one of the two.");
    spec.system = value.is_array() ? joined_parts(value) : string_field(object, "system");
  } else if (key == "continue_final_message") {
    if (!value.is_boolean()) fail("\"{}\" is {}, but must be true or false.", key, excerpt(value));
    spec.continue_final_message = value;
    if (value == true && std::get<Messages>(spec.content)->back()["role"] != "assistant")
      fail("\"{}\" is true, but the last message is not the assistant's.", key);
  }
}

}  // namespace

Messages parse_messages(const Json& value) {
  const bool is_wrapped = value.is_object() && value.contains("messages");
  if (is_wrapped) refuse_other_keys(value, std::span(conversation_keys).first(1));
  const Json& list = is_wrapped ? value["messages"] : value;
  if (!list.is_array() || list.empty()) {
    fail(R"(messages: expected a list like [{{"role": "user", "content": "Hi"}}], but found {}.)",
         excerpt(list));
  }
  auto messages = std::make_shared<Json>(list);
  for (size_t index = 0; index < list.size(); ++index) {
    in_context(fmt::format("message {}", index + 1), [&] { check_message((*messages)[index]); });
  }
  return messages;
}

std::shared_ptr<const Json> parse_objects(const Json& list) {
  if (list.is_null() || list == Json::array()) return nullptr;
  if (!list.is_array() || !std::ranges::all_of(list, [](const Json& item) { return item.is_object(); }))
    fail("expected a list of objects, but found {}.", excerpt(list));
  return std::make_shared<Json>(list);
}

void set_conversation(PromptSpec& spec, const Json& value) {
  const bool is_wrapped = value.is_object() && value.contains("messages");
  spec.content = parse_messages(is_wrapped ? value["messages"] : value);
  if (!is_wrapped) return;
  refuse_other_keys(value, conversation_keys);
  for (const auto& [key, member] : value.items()) {
    if (!member.is_null()) set_conversation_key(spec, value, key);
  }
}

}  // namespace attn_run
