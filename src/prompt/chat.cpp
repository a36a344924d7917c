// A chat template is a program, and it passes over whatever its author did not think of: a role, a tool
// list, a second system message. To learn what it left out, we render it again on changed input. A message
// whose added mark does not show is lost, and so is a part whose removal changes nothing.
#include "chat.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// Marks are digits, which no escaping or change of case alters.
constexpr std::string_view message_mark = "73409618250";
// Follows the message that is continued. Its space shows whether the template trims.
constexpr std::string_view end_mark = "58120937461 ";

std::string& content_of(Json& message) { return message["content"].get_ref<std::string&>(); }

Json make_message(std::string_view role, const std::string& content) {
  in_context(role == "user" ? "prompt" : role, [&] { check_utf8(content); });
  return {{"role", role}, {"content", content}};
}

Json all_messages(const PromptSpec& spec, std::string_view source) {
  const auto* text = std::get_if<std::string>(&spec.content);
  Json messages = text ? Json::array({make_message("user", *text)}) : *std::get<Messages>(spec.content);
  const bool knows_developer = source.find("'developer'") != std::string_view::npos ||
                               source.find("\"developer\"") != std::string_view::npos;
  for (Json& message : messages) {
    if (!knows_developer && message["role"] == "developer") message["role"] = "system";
  }
  if (!spec.system) return messages;
  if (messages[0]["role"] == "system")
    fail("the messages already start with a system message. Leave out that one or the other system text.");
  messages.insert(messages.begin(), make_message("system", *spec.system));
  return messages;
}

Json template_settings(const PromptFormat& format, const PromptSpec& spec, bool continues) {
  Json settings;
  for (const auto& [name, token] : format.special_tokens) settings[name] = token;
  // The first id is not simply dropped, because some models' BOS is also the token that opens a turn.
  if (spec.bos == false) settings["bos_token"] = "";
  settings["add_generation_prompt"] = !continues;
  settings["enable_thinking"] = spec.think;
  settings["thinking"] = spec.think;
  return settings;
}

// Templates drop old reasoning on purpose, and a tool's result follows its call, so needs no name or id.
bool is_worth_a_warning(const Json& role, const std::string& field, const Json& value) {
  constexpr std::string_view expected[] = {"role",      "content",  "tool_calls",       "tool_call_id",
                                           "reasoning", "thinking", "reasoning_content"};
  return std::ranges::count(expected, field) == 0 && !value.empty() && !(field == "name" && role == "tool");
}

// One conversation as a template renders it.
class Rendering {
 public:
  Rendering(const jinja::Template& form, Json data, Json settings, std::chrono::year_month_day date)
      : form_(form), data_(std::move(data)), settings_(std::move(settings)), date_(date) {
    result_ = render(data_);
  }

  const jinja::Rendered& result() const { return result_; }

  void refuse_lost_lists() const {
    for (const char* list : {"tools", "documents"}) {
      if (data_[list].is_null() || !ignores([&](Json& data) { data[list] = nullptr; })) continue;
      fail(
          "this model's chat template leaves out \"{0}\", so the model would never see them. Put them in the "
          "text of a message, or use a model that was trained with {0}.",
          list);
    }
    const auto has_calls = [](const Json& message) { return message.contains("tool_calls"); };
    const auto remove_calls = [](Json& data) {
      for (Json& message : data["messages"]) message.erase("tool_calls");
    };
    if (std::ranges::any_of(data_["messages"], has_calls) && ignores(remove_calls)) {
      fail(
          "this model's chat template leaves out \"tool_calls\", so the model would never see them. Put them "
          "in the message's text, or use a model that was trained with tools.");
    }
  }

  // The messages whose text does not reach the prompt, by index.
  std::vector<size_t> lost_messages() const {
    Json marked = data_;
    std::set<size_t> unseen;
    for (size_t index = 0; Json & message : marked["messages"]) {
      if (!content_of(message).empty()) {
        content_of(message) += fmt::format("{}{}.", message_mark, index);
        unseen.insert(index);
      }
      ++index;
    }
    const std::string text = render(marked).text;
    for (size_t at = 0; (at = text.find(message_mark, at)) != std::string::npos;) {
      at += message_mark.size();
      size_t index = 0;
      if (std::from_chars(text.data() + at, text.data() + text.size(), index).ec == std::errc())
        unseen.erase(index);
    }
    return {unseen.begin(), unseen.end()};
  }

  // The messages' other fields, such as "name", if the template shows none of them.
  std::set<std::string> lost_fields() const {
    std::set<std::string> names;
    Json plain = Json::array();
    for (const Json& message : data_["messages"]) {
      const Json& role = message["role"];
      Json::object_t kept;
      for (const auto& [name, value] : message.items()) {
        if (is_worth_a_warning(role, name, value)) {
          names.insert(name);
        } else {
          kept.emplace_back(name, value);
        }
      }
      plain.emplace_back(std::move(kept));
    }
    if (!names.empty() && !ignores([&](Json& data) { data["messages"] = plain; })) names.clear();
    return names;
  }

  const Json& message(size_t index) const { return data_["messages"][index]; }

 private:
  jinja::Rendered render(const Json& data) const {
    try {
      return form_.render(
          {.data = &data, .settings = &settings_, .plain_words = standard_roles, .date = date_});
    } catch (const Error& error) {
      fail("chat {}", error.what());
    }
  }

  bool ignores(auto&& remove) const {
    Json data = data_;
    remove(data);
    try {
      return render(data).text == result_.text;
    } catch (const Error&) {
      return false;  // It cannot do without.
    }
  }

  const jinja::Template& form_;
  Json data_;
  Json settings_;
  std::chrono::year_month_day date_;
  jinja::Rendered result_;
};

// An Error for a loss that changes the conversation. Returns the lesser ones, in words.
std::vector<std::string> check_losses(const Rendering& rendering, bool has_system_text) {
  rendering.refuse_lost_lists();
  std::vector<std::string> lesser;
  for (const size_t index : rendering.lost_messages()) {
    const Json& message = rendering.message(index);
    if (message.contains("tool_calls")) {
      lesser = {"the text beside tool calls"};
    } else if (has_system_text && index == 0) {
      fail("this model's chat template leaves out system text. Put it at the start of the user's message.");
    } else {
      fail(
          "this model's chat template leaves out message {}, whose role is {}, so the model would never see "
          "it. Give it a role that the template knows, or put its text in another message.",
          index + (has_system_text ? 0 : 1), excerpt(message["role"]));
    }
  }
  const std::set<std::string> fields = rendering.lost_fields();
  // These say as much as a message's text does. The first is Ollama's, the others OpenAI's.
  for (const char* field : {"images", "audio", "function_call"}) {
    if (!fields.contains(field)) continue;
    fail(
        "this model's chat template leaves out a message's \"{}\", so the model would never see it. Put what "
        "it "
        "says in the message's text.",
        field);
  }
  if (!fields.empty()) lesser.push_back("the messages' fields " + excerpt(fields));
  return lesser;
}

// Takes off all that follows the last message's text, as transformers' continue_final_message does.
void reopen_last_message(PromptText& prompt, const std::string& content) {
  const size_t mark = prompt.text.rfind(end_mark.substr(0, end_mark.size() - 1));
  if (mark == std::string::npos)
    fail("this model's chat template leaves out the assistant's last message, so it cannot be continued.");
  const bool trims = prompt.text.compare(mark, end_mark.size(), end_mark) != 0;
  prompt.text.resize(mark);
  if (trims) {
    constexpr std::string_view white_space = " \t\n\v\f\r";
    prompt.text.resize(prompt.text.find_last_not_of(white_space) + 1);
    prompt.trimmed = content.substr(content.find_last_not_of(white_space) + 1);
  }
  std::erase_if(prompt.literal, [&](Range range) { return range.begin >= prompt.text.size(); });
  for (Range& range : prompt.literal) range.end = std::min(range.end, prompt.text.size());
  prompt.opens_turn = content.empty() && !trims;
}

}  // namespace

PromptText ChatTemplate::render(const PromptSpec& spec, std::chrono::year_month_day date) const {
  Json data{{"messages", all_messages(spec, source_)},
            {"tools", spec.tools ? *spec.tools : Json()},
            {"documents", spec.documents ? *spec.documents : Json()}};
  Json& last = data["messages"].back();
  const bool continues = spec.continue_final_message && last["role"] == "assistant";
  const std::string begun = continues ? content_of(last) : "";
  if (continues && last.contains("tool_calls")) {
    fail(
        "the last message has tool calls, which cannot be continued. Add their results, as messages with "
        "the role \"tool\".");
  }
  if (continues) content_of(last) += end_mark;

  const Rendering rendering(parsed(), std::move(data), template_settings(format_, spec, continues), date);
  // A template that never reads the messages is a fixed text, and overlooks nothing.
  if (std::ranges::count(parsed().variables(), "messages") > 0) {
    const std::vector<std::string> lesser = check_losses(rendering, spec.system.has_value());
    if (!lesser.empty() && !warned_.test_and_set())
      spdlog::warn("this model's chat template leaves out {}", fmt::join(lesser, " and "));
  }
  PromptText prompt{rendering.result().text, rendering.result().data, true};
  if (continues) reopen_last_message(prompt, begun);
  return prompt;
}

const jinja::Template& ChatTemplate::parsed() const {
  std::call_once(parse_once_, [&] {
    try {
      parsed_.emplace(source_, jinja::Dialect::chat);
    } catch (const Error& error) {
      parse_error_ = error.what();
    }
  });
  if (!parsed_) fail("chat {}\nUse `raw` to send the text without it.", parse_error_);
  return *parsed_;
}

}  // namespace attn_run
