#include <cctype>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/prompt/prompt.h"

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
  std::string folded;
  for (const unsigned char letter : role) {
    if (letter != ' ') folded += static_cast<char>(std::tolower(letter));
  }
  if (folded.empty()) fail("\"role\" is empty. Use system, user or assistant.");
  return folded == "system" || folded == "user" || folded == "assistant" || folded == "tool" ? folded : role;
}

void check_message(Json& message) {
  message["role"] = usual_spelling(string_field(message, "role"));
  const auto content = message.find("content");
  const bool has_content = content != message.end() && !content->is_null();
  if (has_content && content->is_array()) {
    *content = joined_parts(*content);
  } else if (!has_content && message.contains("tool_calls")) {
    message["content"] = "";
  } else {
    string_field(message, "content");
  }
}

}  // namespace

Messages parse_messages(const Json& value) {
  const Json& list = value.is_object() && value.contains("messages") ? value["messages"] : value;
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

}  // namespace attn_run
