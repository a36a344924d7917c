#include <set>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Json generated(std::string_view model, const Arguments& options) {
  return run(Arguments{"-m", fixture(model), "-t", "1", "--json"} + options).json();
}

}  // namespace

TEST_CASE("generate repeats a batch line alone, given its seed") {
  const auto lines = run(batch_of("llama", {"--temperature", "1", "-n", "12", "--seed", "9"}),
                         R"({"prompt":"One"}
                            {"prompt":"One"}
                            {"id":"x","prompt":"One","samples":2}
                            {"prompt":"One","seed":5})")
                         .lines();
  std::set<Json> texts;
  for (const Json& line : lines) {
    const Json alone =
        generated("llama", {"-p", "One", "--temperature", "1", "-n", "12", "--seed", line["seed"].dump()});
    CHECK(line["token_ids"] == alone["token_ids"]);
    texts.insert(line["token_ids"]);
  }
  REQUIRE(texts.size() == 5);
  CHECK(Json{lines[0]["id"], lines[2]["id"], lines[3]["sample"], lines[4]["id"], lines[4]["seed"]} ==
        Json{1, "x", 1, 4, 5});
}

TEST_CASE("threads, batch size and cache size change no byte") {
  const std::string requests =
      mixed_requests(40) + R"({"prompt":"Shared start. a","choices":["yes","no way"]})";
  const Outcome expected = run(batch_of("llama", {"--batch-size", "1", "--no-draft"}), requests);
  REQUIRE(results(expected).size() == 78);
  CHECK(run(batch_of("llama", {"-t", "2"}), requests).out == expected.out);
  CHECK(run(batch_of("llama", {"--cache-size", "1MB", "--batch-size", "7"}), requests).out == expected.out);
}

TEST_CASE("a bad line fails alone, with its line number, and the status is 3") {
  const Outcome outcome =
      run(batch_of("gpt2", {"-n", "2"}),
          "{\"prompt\":\"a\"}\n\n{\"id\":\"long\",\"prompt\":\"" + std::string(600, '#') + R"("}
                              {"prompt":
                              {"prompt":"a","top_p":7}
                              {"text":"a"}
                              {"prompt":"a","prompt_ids":[1]}
                              {"prompt":"a","json_schema":{"type":"string","minLength":50}}
                              {"prompt":"a","model":"other.bin"})");
  CHECK(outcome.status == 3);
  const auto lines = results(outcome);
  REQUIRE(lines.size() == 8);
  const std::vector<std::string> causes{"line 3: the prompt has 600 tokens",
                                        "line 4: not valid JSON",
                                        "line 5: top_p",
                                        "line 6: the request has no prompt",
                                        "line 7: the request has more than one",
                                        "line 8: the JSON was cut short"};
  for (size_t i = 0; i < causes.size(); ++i)
    CHECK_THAT(lines[i + 1].at("error").get<std::string>(), mentions(causes[i]));
  CHECK(lines[1]["id"] == "long");
  CHECK(lines[7]["text"] == lines[0]["text"]);
  CHECK(lines[7]["meta"] == Json{{"model", "other.bin"}});
  CHECK_THAT(outcome.err, mentions("under meta: \"model\""));
  CHECK_THAT(outcome.err, mentions("6 of 8 lines failed"));
}

TEST_CASE("settings that can suit no row are refused before the output is made") {
  const TempFolder folder;
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{"--samples", "3"}, "greedy"},
      {{"--choice", "a", "--choice", "a"}, "twice"},
      {{"--shard", "2/2"}, "I/N"},
      {{"-p", "{{ prompt }}", "--truncate", "txet"}, "txet"},
      {{"--dump-attention", "one.json"}, "{id}"},
      {{"--dump-attention", "{id}.json", "--heads", "9.0"}, "--heads"},
      {{"--dump-attention", "{id}.npy", "--top-keys", "2"}, "--top-keys"},
      {{"-f", "-"}, "stdin"}};
  for (const auto& [options, cause] : cases) {
    const Outcome outcome =
        run(batch_of("gpt2", options + Arguments{"--output", folder / "out"}), R"({"prompt":"a"})");
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, mentions(cause));
    CHECK(!exists(folder / "out"));
  }
}

TEST_CASE("a table as a spreadsheet saves it gives the bytes of clean JSON Lines") {
  const TempFolder folder;
  const auto answer = [&](std::string_view name, std::string_view content) {
    const Arguments options{"-p", "Say {{ text }}{{ note | default('') }}", "--choice", "yes", "--choice",
                            "no"};
    return run(batch_of("llama", options + Arguments{"--input", folder.write(name, content)})).text();
  };
  const std::string clean = answer("a.jsonl", R"({"id":"a","text":"one; two","seed":"x"}
                                                 {"text":"3\n4","seed":""})");
  CHECK(answer("a.json", R"([{"id":"a","text":"one; two","seed":"x"}, {"text":"3\n4","seed":""}])") == clean);
  CHECK(answer("a.csv",
               "\xEF\xBB\xBFTickets;;\r\n\r\nID; Text ;seed\r\na;\"one; two\";x\r\n;;\r\n;\"3\r\n4\";") ==
        clean);
  CHECK_THAT(clean, mentions(R"("meta":{"text":"one; two","seed":"x"})"));
  CHECK_THAT(answer("a.txt", "one\n"), mentions(R"("meta":{"text":"one"})"));
}

TEST_CASE("a table of requests has settings in its cells, and an empty cell sets nothing") {
  const TempFolder folder;
  const auto table =
      folder.write("a.csv", "Prompt,Max Tokens,choices\na,3,\na,,\na,,\"[\"\"x\"\",\"\"y\"\"]\"\n");
  const auto lines = run(batch_of("gpt2", {"--input", table, "-n", "5", "--ignore-eos"})).lines();
  REQUIRE(lines.size() == 3);
  CHECK(lines[0]["token_ids"].size() == 3);
  CHECK(lines[1]["token_ids"].size() == 5);
  CHECK(lines[2].at("choice_probs").size() == 2);
}

TEST_CASE("a row's text is never a template or a control token, and --keep narrows meta") {
  const Outcome outcome = run(batch_of("gpt2", {"-p", "<|endoftext|>{{ a }}", "-n", "0", "--keep", "b"}),
                              R"({"a":"","b":1,"c":2}
                                 {"a":"<|endoftext|>"}
                                 {"a":"{{ missing }}"}
                                 {"b":1})");
  const auto lines = results(outcome);
  CHECK(lines.at(0).at("prompt_tokens") == 1);
  CHECK(lines.at(0).at("meta") == Json{{"b", 1}});
  CHECK(lines.at(1).at("prompt_tokens") > 5);
  CHECK(!lines.at(2).contains("error"));
  CHECK_THAT(lines.at(3).at("error").get<std::string>(), mentions("line 4: "));
}

TEST_CASE("--truncate keeps as much of a field as leaves room for the output") {
  const std::string row = Json{{"text", std::string(700, '#')}}.dump();
  const auto truncated = [&](const Arguments& options) {
    return results(run(batch_of("gpt2", options + Arguments{"--truncate", "text"}), row)).at(0);
  };
  const Json once = truncated({"-p", "@{{ text }}@", "-n", "10"});
  CHECK(Json{once["prompt_tokens"], once["truncated_tokens"]} == Json{502, 200});
  CHECK(once["meta"]["text"] == std::string(700, '#'));
  CHECK(once["text"] == generated("gpt2", {"-p", "@" + std::string(500, '#') + "@", "-n", "10"})["text"]);
  CHECK(truncated({"-p", "{{ text }}{{ text }}", "-n", "12"})["truncated_tokens"] == 450);
  CHECK(truncated({"-p", "{{ text }}", "--choice", "@@@", "--choice", "@"})["prompt_tokens"] == 509);
  CHECK_THAT(truncated({"-p", "{{ text }}", "-n", "512"}).at("error").get<std::string>(), mentions("(-n)"));
}

TEST_CASE("--dry-run shows the prompt, the totals and the failures, and writes nothing") {
  const TempFolder folder;
  const Outcome outcome =
      run(batch_of("gpt2", {"-p", "@{{ a }}", "-n", "7", "--dry-run", "--output", folder / "out"}),
          "{\"a\":\"##\"}\n{}\n{\"a\":\"####\"}");
  CHECK(outcome.status == 3);
  for (const char* part : {"--max-tokens 7", "  @##\n", "line 2: ", "Prompt tokens: 8;", "at most 14"})
    CHECK_THAT(outcome.out, mentions(part));
  CHECK(!exists(folder / "out"));
}

TEST_CASE("shards, and split work in any order, give the lines of one run") {
  const std::string requests = mixed_requests(12);
  const std::vector<Json> whole = results(run(batch_of("gpt2"), requests));
  REQUIRE(whole.size() == 22);
  for (size_t shard = 0; shard < 4; ++shard) {
    std::vector<Json> expected;
    for (size_t i = shard; i < whole.size(); i += 4) expected.push_back(whole[i]);
    CHECK(results(run(batch_of("gpt2", {"--shard", fmt::format("{}/4", shard)}), requests)) == expected);
  }
  std::string reversed;
  for (const Json& work : run(batch_of("gpt2", {"--split"}), requests).lines())
    reversed.insert(0, work.dump() + "\n");
  CHECK(results(run(batch_of("gpt2", {"--input-format", "split"}), reversed)) ==
        std::vector(whole.rbegin(), whole.rend()));
}

TEST_CASE("another program can hold a conversation through pipes") {
  const Outcome outcome = run_in_shell(R"(
    coproc timeout 60 "$0" "$@"
    for prompt in a b c; do
      echo "{\"prompt\":\"$prompt\"}" >&"${COPROC[1]}"
      read -r -t 60 line <&"${COPROC[0]}" && echo "$line"
    done)",
                                       batch_of("gpt2", {"-n", "3"}));
  CHECK(outcome.lines().size() == 3);

  const Outcome closed =
      run_in_shell(R"(yes '{"prompt":"a"}' | timeout 60 "$0" "$@" | head -n 1; exit "${PIPESTATUS[1]}")",
                   batch_of("gpt2", {"-n", "1"}));
  CHECK(closed.status == 141);
  CHECK(closed.err.find("attn-run") == std::string::npos);
}

TEST_CASE("each request gets its own attention file, inside the folder, equal to generate's") {
  const TempFolder folder;
  const Arguments options{"-n", "3", "--dump-attention", folder / "dumps/{id}.json"};
  const std::string requests = R"({"id":"a","prompt":"One two"}
                                  {"id":"A","prompt":"One two"}
                                  {"id":"../up","prompt":"b"}
                                  {"prompt":"b","samples":2,"temperature":1})";
  const auto lines = run(batch_of("gpt2", options), requests).lines();
  const std::vector<std::string> names{"a", "A~2", "_._up~3", "4~s0", "4~s1"};
  REQUIRE(lines.size() == names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const auto file = folder / ("dumps/" + names[i] + ".json");
    CHECK(lines[i].at("dumps") == Json::array({file}));
    CHECK(read_json(file)["token_ids"].back() == lines[i]["token_ids"].back());
  }
  CHECK(read_bytes(folder / "dumps/A~2.json") ==
        run({"-m", fixture("gpt2"), "-p", "One two", "-n", "3", "--dump-attention", "-"}).text());
  CHECK(run(batch_of("gpt2", options + Arguments{"--shard", "1/5"}), requests).json() == lines[1]);
}

TEST_CASE("a dump never replaces the input, and one that cannot be written stops the run") {
  const TempFolder folder;
  const std::string requests = R"([{"id":"in","prompt":"a"}])";
  const Arguments options{"-n", "1", "--input", folder.write("in.json", requests), "--dump-attention"};
  CHECK(run(batch_of("gpt2", options + Arguments{folder / "{id}.json"})).status == 3);
  CHECK(read_bytes(folder / "in.json") == requests);
  const Outcome blocked = run(batch_of("gpt2", options + Arguments{folder / "in.json/{id}.json"}));
  CHECK(blocked.status == 1);
  CHECK(blocked.out.empty());
}

TEST_CASE("OpenAI lines get OpenAI results, and what we lack fails by name") {
  const auto lines = results(run(batch_of("llama"), R"(
    {"custom_id":"a","url":"/v1/chat/completions","body":{"messages":[{"role":"user","content":"Hi"}],"max_tokens":4}}
    {"custom_id":"b","url":"/v1/completions","body":{"prompt":"Hi","max_tokens":4,"stream":false}}
    {"custom_id":"c","url":"/v1/completions","body":{"prompt":"Hi","suffix":"a"}}
    {"custom_id":"d","url":"/v1/embeddings","body":{"input":"Hi"}})"));
  REQUIRE(lines.size() == 4);
  const auto choice = [&](size_t i) { return lines[i].at("response").at("body").at("choices").at(0); };
  CHECK(choice(0)["message"]["content"] == generated("llama", {"-p", "Hi", "-n", "4"})["text"]);
  CHECK(choice(1)["text"] == generated("llama", {"-p", "Hi", "-n", "4", "--raw"})["text"]);
  CHECK(lines[2]["custom_id"] == "c");
  CHECK_THAT(lines[2].at("error").at("message").get<std::string>(), mentions("\"suffix\" is not supported"));
  CHECK_THAT(lines[3].at("error").at("message").get<std::string>(), mentions("/v1/embeddings"));
}

TEST_CASE("score --input agrees with generate's log-probabilities, and with itself") {
  const Json written = generated("gpt2", {"-p", "#@", "--choice", "@#@", "--choice", "$", "--logprobs", "0"});
  const Outcome outcome =
      run({"score", "-m", fixture("gpt2"), "--input", "-"}, R"({"prompt":"#@","continuation":"@#@","n":1}
    {"prompt":"#@","choices":["@#@","$"]}
    {"text":"#@@#@"}
    {"text":"#"}
    {"prompt":"#"})");
  CHECK(outcome.status == 3);
  const auto lines = results(outcome);
  REQUIRE(lines.size() == 5);
  const std::vector<double> choices = lines[1].at("choice_logprobs");
  CHECK(lines[0].at("logprob") == choices[0]);
  CHECK(lines[0].at("meta") == Json{{"n", 1}});
  CHECK(lines[1].at("best") == (written["text"] == "$" ? 1 : 0));
  CHECK(written["choice_probs"]["@#@"].get<double>() == Approx(1 / (1 + std::exp(choices[1] - choices[0]))));
  const std::vector<double> whole = lines[2].at("logprobs");
  CHECK(lines[0].at("logprobs") == std::vector(whole.begin() + 1, whole.end()));
  CHECK(lines[2]["perplexity"].get<double>() == Approx(std::exp(-lines[2]["logprob"].get<double>() / 4)));
  CHECK((lines[3].contains("error") && lines[4].contains("error")));
}
