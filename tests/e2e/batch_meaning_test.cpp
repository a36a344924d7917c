// What a row asks the model, and what becomes of released results whose rows asked something else.
#include <algorithm>
#include <fstream>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Json answer_alone(const Arguments& options) {
  return run(Arguments{"-m", fixture("llama"), "-t", "1", "-n", "6", "--json"} + options).json();
}

std::vector<Json> ids_of(const Outcome& outcome) {
  std::vector<Json> ids;
  for (const Json& line : results(outcome)) ids.push_back(line.at("id"));
  return ids;
}

}  // namespace

TEST_CASE(
    "a released result is refused with the reason if its request now means something else, and only then") {
  std::ifstream cases(source_path("tests/frozen/0.1/meanings.jsonl"));
  size_t count = 0;
  for (std::string line; std::getline(cases, line); ++count) {
    const Json one = parse_json(line);
    CAPTURE(line);
    const TempFolder folder;
    Arguments command = one["command"];
    if (const auto flag = std::ranges::find(command, "-f"); flag != command.end())
      flag[1] = folder.write("template.txt", flag[1]);
    const std::string released = one["result"];
    const std::string output = folder.write("out.jsonl", released);
    command = command + Arguments{"-m",      source_path("tests/frozen/0.1/mixed.bin"),
                                  "-t",      "1",
                                  "-o",      output,
                                  "--input", folder.write("in.jsonl", one["row"].get<std::string>())};
    const Outcome outcome = run(command);
    CHECK(read_bytes(output) == released);
    const bool had_failed = parse_json(released).value("error", Json()).is_string();
    CHECK(outcome.status == (one["changed"].is_string() ? 1 : had_failed ? 3 : 0));
    if (one["changed"].is_string()) {
      CHECK_THAT(outcome.err, mentions("meant something else"));
      CHECK_THAT(outcome.err, mentions(one["changed"].get<std::string>()));
    }

    run(command + Arguments{"--overwrite"});
    const std::string fresh = read_bytes(output);
    if (!had_failed) CHECK((fresh == released) == one["changed"].is_null());
    CHECK(run(command).status != 1);
    CHECK(read_bytes(output) == fresh);
  }
  CHECK(count == 26);
}

// 0.1 read a missing top_k as 0 and had no template for tools, so the first folder here gives its lines.
TEST_CASE("an assumed top-k and a template for tools outdate only the results that depend on them") {
  const TempFolder model;
  std::filesystem::copy(fixture("llama"), model.path());
  model.write("chat_template.jinja", "{{ messages[0].content }}{{ tools }}\n\n");
  model.write("generation_config.json", R"({"do_sample": true, "top_k": 0})");
  const auto answer = [&](const std::string& row) {
    return run({"batch", "-m", model.path(), "-t", "1", "-n", "2", "-o", model / "out.jsonl"}, row);
  };
  const auto [row, refusal] = GENERATE(table<std::string, std::string>({
      {R"({"prompt": "Hi", "choices": ["a", "b"]})", ""},
      {R"({"prompt": "Hi", "temperature": 0})", ""},
      {R"({"prompt": "Hi", "top_k": 5})", ""},
      {R"({"prompt": "Hi", "json_schema": {"type": "boolean"}, "max_tokens": 9})", ""},
      {R"({"prompt": "Hi"})", "the best 50 tokens"},
      {R"({"messages": [{"role": "user", "content": "Hi"}], "tools": [{"a": 1}], "top_k": 5})",
       "cannot resume"},
  }));
  CAPTURE(row);
  REQUIRE(answer(row).status == 0);
  const std::string before = read_bytes(model / "out.jsonl");

  model.write("generation_config.json", R"({"do_sample": true})");
  model.write("additional_chat_templates/tool_use.jinja", "{{ tools }}{{ messages[0].content }}");
  const Outcome again = answer(row);
  CHECK(again.status == (refusal.empty() ? 0 : 1));
  CHECK_THAT(again.err, mentions(refusal));
  CHECK(read_bytes(model / "out.jsonl") == before);
}

TEST_CASE("--system and --choice are templates too") {
  const Json expected = answer_alone({"-p", "Hello", "--system", "Customer is Ana"});
  const Arguments system{"-n", "6", "--system", "Customer is {{ customer }}"};
  const TempFolder folder;
  const auto table = folder.write("a.csv", "Text,Customer\nHello,Ana\n");
  for (const Json& line :
       {run(batch_of("llama", system + Arguments{"-p", "{{ text }}", "--input", table})).json(),
        run(batch_of("llama", system), R"({"prompt":"Hello","customer":"Ana"})").json(),
        run(batch_of("llama", system), R"({"prompt":"Hello","system":"Customer is Ana"})").json()}) {
    CHECK(line["token_ids"] == expected["token_ids"]);
    CHECK(line["prompt_tokens"] == expected["prompt_tokens"]);
  }
  CHECK_THAT(run(batch_of("llama", system), R"({"prompt":"Hello"})").out, mentions("--system: template"));

  CHECK(run(batch_of("llama", {"-p", "{{ q }}", "--choice", "{{ a }}", "--choice", "none"}),
            R"({"q":"Hi","a":"yes"})")
            .json()["choice_probs"] ==
        answer_alone({"-p", "Hi", "--choice", "yes", "--choice", "none"})["choice_probs"]);
}

TEST_CASE("a null that a template would print fails its row as a missing field does") {
  const std::string row = R"({"a":null,"b":{"c":null},"d":"#"})";
  for (const char* form : {"{{ a }}", "{{ a | upper }}", "{{ b.c }}", "{{ row['a'] }}", "{{ d ~ a }}"}) {
    const Outcome outcome = run(batch_of("gpt2", {"-p", form, "-n", "0"}), row);
    CHECK(outcome.status == 3);
    CHECK_THAT(outcome.out, mentions("null counts as missing"));
  }
  // Each "#" is one token.
  for (const char* form : {"{{ d }}#", "{{ a | default('##') }}", "{{ a or '##' }}",
                           "##{% if a %}#{% endif %}", "{{ '##' if a is none else a }}"})
    CHECK(run(batch_of("gpt2", {"-p", form, "-n", "0"}), row).json()["prompt_tokens"] == 2);
}

TEST_CASE("a row's tools reach the chat template, which here has no place for them") {
  const Outcome outcome = run(batch_of("llama", {"-n", "1"}),
                              R"({"messages":[{"role":"user","content":"Hi"}],"tools":[{"name":"f"}]})");
  CHECK_THAT(outcome.out, mentions(R"(leaves out \"tools\")"));
}

TEST_CASE("a row's number never poses as another row's id") {
  const TempFolder folder;
  const auto ids = [&](const std::string& rows, const Arguments& more = {}) {
    return ids_of(
        run(batch_of("gpt2", Arguments{"-n", "0", "--input", folder.write("in.jsonl", rows)} + more)));
  };
  const std::string broken_first = "{\"id\":0,\"prompt\":a}\n{\"id\":1,\"prompt\":\"a\"}\n";
  CHECK(ids(broken_first) == std::vector<Json>{"row 1", 1});
  CHECK(ids(broken_first, {"--shard", "0/2"}) == std::vector<Json>{"row 1"});
  const Outcome work = run(batch_of("gpt2", {"--split", "--input", folder / "in.jsonl"}));
  CHECK(ids_of(run(batch_of("gpt2", {"-n", "0", "--input-format", "split"}), work.out)) == ids(broken_first));
  CHECK(ids(R"({"id":"2","prompt":"a"}
{"prompt":"a"}
{"prompt":"a"})") == std::vector<Json>{"2", "row 2", 3});
  CHECK(ids(R"({"id":1,"prompt":"a"}
{"prompt":"a"}
{"id":"t","prompt":"a"})") == std::vector<Json>{1, 2, "t"});
}

TEST_CASE("a failed line keeps its meta") {
  const std::string row = R"({"prompt":"","key":7,"other":8})";
  for (const Arguments& command :
       {batch_of("gpt2"), Arguments{"score", "-m", fixture("gpt2"), "--input", "-"}}) {
    const Json kept = results(run(command + Arguments{"--keep", "key"}, row)).at(0);
    CHECK(kept.contains("error"));
    CHECK(kept.at("meta") == Json{{"key", 7}});
    CHECK(results(run(command, row)).at(0).at("meta") == Json{{"key", 7}, {"other", 8}});
  }
}

TEST_CASE("a text file scores the same with CRLF, and a table reads the same in Windows-1252") {
  const TempFolder folder;
  const auto score = [&](std::string_view text) {
    return run({"score", "-m", fixture("gpt2"), "-t", "1", "--text-file", folder.write("a.txt", text)})
        .json();
  };
  CHECK(score("#\n#\n")["tokens"] == 4);
  CHECK(score("#\r\n#\r\n") == score("#\n#\n"));
  const auto answer = [&](std::string_view table, const Arguments& more) {
    return run(batch_of("gpt2", more + Arguments{"-n", "1", "--input", folder.write("a.csv", table)})).text();
  };
  CHECK(answer("prompt\n\xE9\n", {"--encoding", "windows-1252"}) == answer("prompt\né\n", {}));
}
