#include <algorithm>
#include <set>

#include "attn_run/base/input_file.h"
#include "client.h"
#include "openai/call_reader.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// The content, and then each call as name(arguments).
std::vector<std::string> read_in_pieces(std::string_view text, size_t size, bool bare) {
  const openai::ToolUse tools{{"f", "g"}, bare};
  openai::CallReader reader(tools);
  std::vector<std::string> all{""};
  for (size_t at = 0; at < text.size(); at += size) {
    const auto found = reader.read(text.substr(at, size), at + size >= text.size());
    all.front() += found.content;
    for (const auto& call : found.calls) all.push_back(call.name + "(" + call.arguments + ")");
  }
  return all;
}

void check_reading(const std::string& text, const std::vector<std::string>& expected, bool bare = false) {
  for (size_t size = 1; size <= text.size(); ++size) REQUIRE(read_in_pieces(text, size, bare) == expected);
}

// The fixture llama, with a template that shows tools and calls.
std::filesystem::path model_with_tools(const TempFolder& folder, const std::string& tag = "<tool_call>") {
  std::filesystem::copy(fixture("llama"), folder.path());
  Json settings = read_json(folder / "tokenizer_config.json");
  settings["chat_template"] =
      "{% for t in tools or [] %}{{ t.function.name }} {% endfor %}{% for m in messages %}{{ m.role }}: "
      "{{ m.content }}{% for c in m.tool_calls or [] %}" +
      tag +
      "{{ c.function | tojson }}{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}assistant: "
      "{% endif %}";
  folder.write("tokenizer_config.json", settings.dump());
  return folder.path();
}

const Json two_tools = parse_json(R"([
  {"type": "function", "function": {"name": "now"}},
  {"type": "function", "function": {"name": "paint", "parameters": {
    "$defs": {"Colour": {"enum": ["red", "blue"]}}, "type": "object",
    "properties": {"colour": {"$ref": "#/$defs/Colour"}}, "required": ["colour"]}}}])");

Json asks(const Json& more) { return with(with(user_says("Hi"), {{"tools", two_tools}}), more); }

}  // namespace

TEST_CASE("calls are read the same way wherever the pieces end") {
  const std::string call = R"(<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)";
  check_reading("Let me look.\n" + call + "\n" + call + "\n",
                {"Let me look.", R"(f({"a":1}))", R"(f({"a":1}))"});
  check_reading("a < b <tool " + call + " done", {"a < b <tool  done", R"(f({"a":1}))"});
  check_reading(R"(<tool_call>[{"name": "f"}, {"name": "g", "arguments": "{}"}])", {"", "f({})", "g({})"});
  check_reading(
      R"(<tool_call>{"name": "f", "arguments": {"a": "</tool_call>", "b": 123456789012345678901234}}</tool_call>)",
      {"", R"(f({"a":"</tool_call>","b":123456789012345678901234}))"});
  check_reading(R"( {"name": "g", "parameters": {"a": 1}})", {"", R"(g({"a":1}))"}, true);
  check_reading("<tool_call>no</tool_call>" + call, {"<tool_call>no</tool_call>", R"(f({"a":1}))"});
}

TEST_CASE("what only looks like a call stays text") {
  for (const char* text :
       {" Hello <tool_c", "Two lines\n\n", "<tool_call>", R"(<tool_call>{"name": "f", "argu)",
        R"(<tool_call>{"name": "other", "arguments": {}}</tool_call>)", "[1] is a note", "[]",
        R"({"name": "f", "age": 3})", R"(<tool_call>{"name": "f", "arguments": 3}</tool_call>)"}) {
    check_reading(text, {text}, false);
    check_reading(text, {text}, true);
  }
}

TEST_CASE("tools reach the template, and a written call comes back as tool_calls") {
  const TempFolder folder;
  const Served server(model_with_tools(folder));
  const std::string call = R"(<tool_call>{"name": "paint", "arguments": {"colour": "red"}}</tool_call>)";
  const Json body = asks({{"choices", {"Yes. " + call, "Yes.\n" + call}}});
  const Json whole = server.post("/v1/chat/completions", body).json();
  const Json& choice = whole["choices"][0];
  CHECK(choice["finish_reason"] == "tool_calls");
  CHECK(choice["message"]["content"] == "Yes.");
  CHECK(choice["message"]["tool_calls"][0]["function"] ==
        Json{{"name", "paint"}, {"arguments", R"({"colour":"red"})"}});
  CHECK(whole["usage"]["prompt_tokens"] >
        server.post("/v1/chat/completions", with(body, {{"tool_choice", "none"}}))
            .json()["usage"]["prompt_tokens"]);

  const Json line{{"custom_id", "a"}, {"url", "/v1/chat/completions"}, {"body", body}};
  const Json batched = run({"batch", "-m", folder.path(), "-t", "1"}, line.dump()).json()["response"]["body"];
  CHECK(batched["choices"][0]["message"]["tool_calls"][0]["function"] ==
        choice["message"]["tool_calls"][0]["function"]);
}

TEST_CASE("a required or named tool is called, with arguments that its schema accepts") {
  const TempFolder folder;
  const Served server(model_with_tools(folder, GENERATE("<tool_call>", "<function=")));
  const Json samples{{"n", 12}, {"temperature", 5}, {"max_tokens", 80}};
  const auto calls = [&](const Json& choice) {
    std::set<std::string> seen;
    const Json whole =
        server.post("/v1/chat/completions", asks(with(samples, {{"tool_choice", choice}}))).json();
    for (const Json& entry : whole["choices"]) {
      CHECK(entry["message"]["content"].is_null());
      const Json& function = entry["message"].at("tool_calls").at(0).at("function");
      seen.insert(function["name"].get<std::string>() + function["arguments"].get<std::string>());
    }
    return seen;
  };
  std::set<std::string> allowed{R"(paint{"colour":"red"})", R"(paint{"colour":"blue"})"};
  CHECK(std::ranges::includes(allowed, calls({{"type", "function"}, {"function", {{"name", "paint"}}}})));
  allowed.insert("now{}");
  CHECK(std::ranges::includes(allowed, calls("required")));
}

TEST_CASE("tools that could not work are refused by name") {
  const auto message = [](const Served& server, const Json& more) {
    return server.post("/v1/chat/completions", asks(more)).error()["message"].get<std::string>();
  };
  const Served plain(fixture("llama"));
  CHECK_THAT(message(plain, Json::object()), mentions(R"(leaves out "tools")"));
  CHECK_THAT(message(plain, {{"tool_choice", "required"}}), mentions(R"(leaves out "tools")"));
  CHECK_THAT(message(plain, {{"tool_choice", {{"type", "function"}, {"function", {{"name", "x"}}}}}}),
             mentions(R"("x" is not among)"));
  CHECK_THAT(message(plain, {{"response_format", {{"type", "json_object"}}}}), mentions("response_format"));
  const TempFolder folder;
  CHECK_THAT(message(Served(model_with_tools(folder, "<function=")), Json::object()), mentions("<function="));
}
