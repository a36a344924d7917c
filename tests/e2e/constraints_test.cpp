// --json-schema and --regex, from the command line to the result.
#include <regex>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("a schema may be given inline") {
  const std::string schema = R"( {"format": "ipv4"})";
  const TempFolder folder;
  const Arguments command{"-m", fixture("llama"), "-t", "1", "-p", "Hi", "--json", "--json-schema"};
  const Json result = run(command + Arguments{schema}).json();
  CHECK(std::regex_match(result.at("json").get<std::string>(), std::regex(R"((\d{1,3}\.){3}\d{1,3})")));
  CHECK(result == run(command + Arguments{folder.write("schema.json", schema)}).json());
  CHECK_THAT(run(command + Arguments{"{type: null}"}).err, mentions("not valid JSON"));
}

TEST_CASE("a regex is an option and a field, and its result is plain text") {
  const std::vector<Json> lines = results(run(batch_of("gpt2", {"--regex", R"([a-c]{2}-\d)"}),
                                              R"({"prompt":"a"}
                                                 {"prompt":"a","regex":"\"yes|no\""}
                                                 {"prompt":"a","regex":"(a"}
                                                 {"prompt":"a","regex":"[a-c]{99}","max_tokens":2}
                                                 {"prompt":"a","json_schema":true})"));
  REQUIRE(lines.size() == 5);
  CHECK(std::regex_match(lines[0].at("text").get<std::string>(), std::regex(R"([a-c]{2}-\d)")));
  CHECK(!lines[0].contains("json"));
  CHECK((lines[1].at("text") == "\"yes" || lines[1].at("text") == "no\""));
  CHECK_THAT(lines[2].at("error").get<std::string>(), mentions(") should follow"));
  CHECK_THAT(lines[3].at("error").get<std::string>(), mentions("before it matched"));
  CHECK_THAT(lines[4].at("error").get<std::string>(), mentions("cannot be used together"));
}

TEST_CASE("after raw text the model may write a space, which is in the tokens but not in the text") {
  const Json space = read_json(fixture("gpt2") / "tokenizer.json")["model"]["vocab"].at("Ġ");
  const Arguments command{"-m", fixture("gpt2"), "-t", "1", "--json", "--logit-bias", space.dump() + "=100"};
  for (const Arguments& constraint :
       {Arguments{"--json-schema", R"({"const":{}})"}, {"--regex", R"(\{\})"}}) {
    const Json result = run(command + constraint + Arguments{"-p", "JSON:"}).json();
    CHECK(result.at("token_ids").at(0) == space);
    CHECK(result.at("text") == "{}");
    CHECK(run(command + constraint + Arguments{"-p", "JSON:\n"}).json().at("token_ids").at(0) != space);
  }
}

TEST_CASE("a released result under a schema is refused only if it could now be another") {
  // What 0.1 wrote for each row.
  const auto [raw, row, line, change] = GENERATE(table<bool, std::string, std::string, std::string>({
      {true, R"({"prompt":"JSON:","json_schema":{"type":"boolean"}})",
       R"({"id":1,"check":"9161d5392481-acff4308-e6c703a084a180c2","text":"true","token_ids":[86,84,87,71],"finish_reason":"stop","prompt_tokens":5,"seed":4262928721782029,"json":true})",
       "white space"},
      {true, R"({"prompt":"JSON:\n","json_schema":{"type":"boolean"}})",
       R"({"id":1,"check":"fb000ba086c6-acff4308-e6c703a084a180c2","text":"true","token_ids":[86,84,87,71],"finish_reason":"stop","prompt_tokens":6,"seed":4262928721782029,"json":true})",
       ""},
      {false, R"({"prompt":"JSON:","json_schema":{"type":"boolean"}})",
       R"({"id":1,"check":"9161d5392481-acff4308-7c6927ecd6ea3aae","text":"true","token_ids":[86,84,87,71],"finish_reason":"stop","prompt_tokens":20,"seed":4262928721782029,"json":true})",
       ""},
      {false, R"({"prompt":"a","regex":"b"})",
       R"({"id":1,"check":"1c78e00a0f49-acff4308-7c6927ecd6ea3aae","text":"){_ti��*� and","token_ids":[11,93,65,283,133,133,12,133,276],"finish_reason":"length","prompt_tokens":16,"seed":4262928721782029,"meta":{"regex":"b"}})",
       "regex"},
      {false,
       R"({"prompt":"a","json_schema":{"title":"V","anyOf":[{"type":"number"},{"type":"string"}],"enum":["x"]}})",
       R"({"id":1,"check":"ad71733ea8f8-acff4308-7c6927ecd6ea3aae","text":"\"x\"","token_ids":[4,90,4],"finish_reason":"stop","prompt_tokens":16,"seed":4262928721782029,"json":"x"})",
       "Decimal"},
  }));
  const TempFolder folder;
  const std::string output = folder.write("out.jsonl", line + "\n");
  const Arguments command{"batch",
                          "-m",
                          source_path("tests/frozen/0.1/mixed.bin"),
                          "-t",
                          "1",
                          "-n",
                          "9",
                          "-o",
                          output,
                          "--input",
                          folder.write("in.jsonl", row)};
  const Outcome outcome = run(command + (raw ? Arguments{"--raw"} : Arguments{}));
  CAPTURE(row);
  CHECK(outcome.status == (change.empty() ? 0 : 1));
  CHECK_THAT(outcome.err, mentions(change));
  CHECK(read_bytes(output) == line + "\n");
}
