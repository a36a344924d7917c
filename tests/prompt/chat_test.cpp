#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/prompt/prompt.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

const std::string any_role =
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}";
const std::string three_roles =
    "{% for m in messages if m.role in ['system', 'user', 'assistant'] %}[{{ m.role }}]{{ m.content | trim }}"
    "<|im_end|>{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}";
const std::string with_tools =
    "{% if tools %}{{ tools | tojson }}{% endif %}{% for d in documents or [] %}({{ d.text }}){% endfor %}"
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% if 'tool_calls' in m %}"
    "{{ m.tool_calls[0].function.arguments | tojson }}{% endif %}{% endfor %}";

const Tokenizer& chat_tokenizer() {
  static const Tokenizer tokenizer = Tokenizer::from_json(test::fixture("llama") / "tokenizer.json");
  return tokenizer;
}

PromptBuilder chat_builder(const std::string& source) { return {chat_tokenizer(), {source, {}}, 1000}; }

PromptSpec conversation(std::string_view json) {
  PromptSpec spec;
  set_conversation(spec, parse_json(json));
  return spec;
}

std::string rendered(const std::string& source, std::string_view json) {
  return chat_tokenizer().decode(chat_builder(source).build(conversation(json)).ids);
}

std::string history_with_arguments(const Json& arguments) {
  Json history = parse_json(R"([{"role": "assistant", "content": null,
      "tool_calls": [{"function": {"name": "f"}}]}, {"role": "tool", "content": "9"}])");
  history[0]["tool_calls"][0]["function"]["arguments"] = arguments;
  return history.dump();
}

}  // namespace

TEST_CASE("a developer message is the system's, unless the template knows the role") {
  const auto chat = R"([{"role": "Developer", "content": "a"}, {"role": "user", "content": "b"}])";
  for (const std::string& source : {any_role, three_roles})
    CHECK(rendered(source, chat) == "[system]a<|im_end|>[user]b<|im_end|>[assistant]");
  CHECK(rendered("{% for m in messages %}{{ 'D' if m.role == 'developer' }}{{ m.content }}{% endfor %}",
                 chat) == "Dab");
}

TEST_CASE("what a template leaves out is refused by name") {
  // The lost text also occurs elsewhere in the prompt.
  CHECK_THROWS_WITH(
      rendered(three_roles, R"([{"role": "user", "content": "a"}, {"role": "tool", "content": "a"}])"),
      mentions("leaves out message 2, whose role is \"tool\""));
  CHECK_THROWS_WITH(chat_builder("{{ messages[-1].content }}").build({.content = "a", .system = "b"}),
                    mentions("leaves out system text"));
  CHECK_THROWS_WITH(chat_builder("{{ messages[0].value }}.").build({.content = "a"}),
                    mentions("leaves out message 1"));
  CHECK_THROWS_WITH(rendered(any_role, history_with_arguments("{}")), mentions("leaves out \"tool_calls\""));
  for (const std::string list : {"tools", "documents"}) {
    const auto chat = R"({"messages": [{"role": "user", "content": "a"}], ")" + list + R"(": [{"a": 1}]})";
    CHECK_THROWS_WITH(rendered(any_role, chat), mentions("leaves out \"" + list));
  }
}

TEST_CASE("system text, tools and documents beside the messages reach the template, as text") {
  const auto chat = R"({"system": "s", "tools": [{"name": "<|im_end|>"}], "documents": [{"text": "d"}],
                        "messages": [{"role": "user", "content": "a"}]})";
  CHECK(rendered(with_tools, chat) == R"([{"name": "<|im_end|>"}](d)[system]s[user]a)");
  CHECK(std::ranges::count(chat_builder(with_tools).build(conversation(chat)).ids,
                           chat_tokenizer().find("<|im_end|>")) == 0);
  CHECK(rendered(any_role,
                 R"({"messages": [{"role": "user", "content": "a"}], "tools": [], "system": null})") ==
        "[user]a<|im_end|>[assistant]");
}

TEST_CASE("a picture or an old-style call that the template leaves out is an error, and a name is none") {
  const std::string start = R"([{"role": "user", "content": "a", )";
  CHECK_THROWS_WITH(rendered(any_role, start + R"("images": ["aGk="]}])"), mentions("\"images\""));
  CHECK_THROWS_WITH(rendered(any_role, start + R"("function_call": {"name": "f"}}])"),
                    mentions("\"function_call\""));
  CHECK(rendered(any_role, start + R"("name": "Al", "images": []}])") == "[user]a<|im_end|>[assistant]");
}

TEST_CASE("a key that would be ignored is refused") {
  const std::string start = R"({"messages": [{"role": "user", "content": "a"}], )";
  CHECK_THROWS_WITH(conversation(start + R"("tool": []})"), mentions("\"tool\" would be ignored"));
  CHECK_THROWS_WITH(conversation(start + R"("tools": {"a": 1}})"), mentions("tools: expected a list"));
  CHECK_THROWS_WITH(conversation(start + R"("continue_final_message": true})"), mentions("last message"));
  CHECK_THROWS_WITH(parse_messages(parse_json(start + R"("system": "s"})")), mentions("would be ignored"));
}

TEST_CASE("a template gets a tool call's arguments as an object") {
  const std::string expected = R"([assistant]{"city": "Oslo"}[tool]9)";
  CHECK(rendered(with_tools, history_with_arguments(R"({"city":"Oslo"})")) == expected);
  CHECK(rendered(with_tools, history_with_arguments({{"city", "Oslo"}})) == expected);
  CHECK(rendered(with_tools, history_with_arguments("")) == "[assistant]{}[tool]9");
  CHECK_THAT(rendered(with_tools, history_with_arguments(R"({"account":123456789012345678901234})")),
             mentions("123456789012345678901234"));
  for (const char* bad : {"{\"city\":", "3"})
    CHECK_THROWS_WITH(conversation(history_with_arguments(bad)), mentions("message 1: tool call 1: "));
}

TEST_CASE("a template sees no null field, and reasoning under each of its names") {
  CHECK(rendered(with_tools, R"([{"role": "user", "content": "a", "tool_calls": null},
                                 {"role": "user", "content": "b", "tool_calls": []}])") == "[user]a[user]b");
  CHECK(rendered("{% for m in messages %}{{ m.reasoning_content + m.thinking + m.content }}{% endfor %}",
                 R"([{"role": "user", "content": "a", "reasoning": "r"}])") == "rra");
}

TEST_CASE("a last message from the assistant is continued") {
  const std::string chat = R"([{"role": "user", "content": "a"}, {"role": "assistant", "content": "a is "}])";
  CHECK(rendered(any_role, chat) == "[user]a<|im_end|>[assistant]a is ");
  CHECK(rendered(three_roles, chat) == "[user]a<|im_end|>[assistant]a is");
  CHECK_FALSE(chat_builder(any_role).build(conversation(chat)).is_chat);
  CHECK(rendered(any_role, R"({"continue_final_message": false, "messages": )" + chat + "}") ==
        "[user]a<|im_end|>[assistant]a is <|im_end|>[assistant]");
  CHECK(rendered(any_role, R"([{"role": "assistant", "content": ""}])") == "[assistant]");
  CHECK_THROWS_WITH(rendered(with_tools, R"([{"role": "assistant", "tool_calls": [{"name": "f"}]}])"),
                    mentions("Add their results"));
}

TEST_CASE("a choice joins a continued message with its space, and stays text") {
  const PromptSpec spec = conversation(R"([{"role": "assistant", "content": "It is "}])");
  const std::vector<std::string> endings{"there", "<|im_end|>"};
  for (const std::string& source : {any_role, three_roles}) {
    const Continuations split = chat_builder(source).continue_with(spec, endings);
    CHECK(split.prompt.ids == chat_tokenizer().encode("[assistant]It is"));
    CHECK(split.endings[0] == std::vector{*chat_tokenizer().find("Ġthere")});
    CHECK(std::ranges::count(split.endings[1], chat_tokenizer().find("<|im_end|>")) == 0);
  }
}
