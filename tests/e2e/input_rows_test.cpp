// What the commands make of other programs' files. The reader's own cases are in formats.
#include "batch_support.h"
#include "support/gzip.h"

namespace attn_run::test {
namespace {

Outcome batch_on(std::string_view name, std::string_view content, const Arguments& more = {}) {
  const TempFolder folder;
  return run(batch_of("gpt2", Arguments{"-n", "1", "--input", folder.write(name, content)} + more));
}

// The whole of a table's only cell, in CSV's quotes.
std::string csv_cell(std::string_view text) {
  std::string cell = "\"";
  for (const char byte : text) cell += byte == '"' ? "\"\"" : std::string(1, byte);
  return cell + '"';
}

TEST_CASE("a list in a cell may be written as pandas, datasets or R write it") {
  const auto [cell, json] = GENERATE(table<std::string, std::string>({
      {"[' mat', ' dog']", R"([" mat"," dog"])"},
      {"[' mat'\n ' dog' ' c']", R"([" mat"," dog"," c"])"},
      {"(' mat', ' dog')", R"([" mat"," dog"])"},
      {R"r(c(" mat", " (dog)"))r", R"r([" mat"," (dog)"])r"},
      {R"(["it's", 'a "b" \'c\' \\\n', '\xa0None\U0001f600'])",
       R"(["it's","a \"b\" 'c' \\\n","\u00a0None😀"])"},
  }));
  INFO(cell);
  const std::string row = R"({"prompt":"a","choices":)" + json + "}";
  CHECK(batch_on("a.csv", "prompt,choices\na," + csv_cell(cell)).text() == batch_on("a.jsonl", row).text());
}

TEST_CASE("a conversation in a cell may be written as Python prints it") {
  const auto answer = [](std::string_view cell) {
    return run(batch_of("llama", {"-n", "1", "--input-format", "csv"}), "messages\n" + csv_cell(cell)).text();
  };
  CHECK(answer("[{'role': 'system', 'content': 'a'}\n {'role': 'user', 'content': 'b'}]") ==
        answer(R"([{"role":"system","content":"a"},{"role":"user","content":"b"}])"));
}

TEST_CASE("a list without quotes fails its row, and shows the JSON form") {
  const std::string cell = GENERATE("[mat, dog]", "{mat,dog}", "mat|dog", "['mat', 'dog");
  const auto lines = results(batch_on("a.csv", "id,prompt,choices\nx,a," + csv_cell(cell) + "\ny,b,\n"));
  REQUIRE(lines.size() == 2);
  CHECK(lines[0]["id"] == "x");
  CHECK_THAT(lines[0]["error"].get<std::string>(), mentions(R"([" yes", " no"])"));
  CHECK(lines[1].contains("text"));
}

TEST_CASE("a stop text in brackets is text, and R's NA sets nothing") {
  CHECK(batch_on("a.csv", "prompt,stop,seed\nNA,[END],NA\n").text() ==
        batch_on("a.jsonl", R"({"prompt":"NA","stop":"[END]"})").text());
}

TEST_CASE("long numbers keep their digits in ids, meta and templates") {
  const std::string rows = R"({"id":100000000000000000000000000001,"n":0.12345678901234567890123})"
                           "\n"
                           R"({"id":100000000000000000000000000002,"n":[99999999999999999999]})";
  const TempFolder folder;
  const Arguments command = batch_of("gpt2", {"-n", "1", "-p", "{{ id }}:{{ n }}"});
  CHECK_THAT(run(command + Arguments{"--dry-run"}, rows).text(),
             mentions("100000000000000000000000000001:0.12345678901234567890123"));
  const std::string lines = run(command, rows).text();
  CHECK_THAT(lines, mentions(R"({"id":100000000000000000000000000001,)") &&
                        mentions(R"({"id":100000000000000000000000000002,)") &&
                        mentions(R"("meta":{"n":0.12345678901234567890123})") &&
                        mentions(R"("meta":{"n":[99999999999999999999]})"));

  const auto output = folder.write("out.jsonl", lines.substr(0, lines.find('\n') + 1));
  run(command + Arguments{"-o", output}, rows).text();
  CHECK(read_bytes(output) == lines);
  const std::string work = run(command + Arguments{"--split"}, rows).text();
  CHECK(run(command + Arguments{"--input-format", "split"}, work).text() == lines);
}

TEST_CASE("a setting may have more digits than a double") {
  const Json line = batch_on("a.jsonl", R"({"prompt":"a","temperature":0.69999999999999995559})").json();
  CHECK(line["token_ids"] == batch_on("a.jsonl", R"({"prompt":"a","temperature":0.7})").json()["token_ids"]);
}

TEST_CASE(
    "every command that reads rows takes gzip and --encoding, and refuses other text before any result") {
  const std::string name = GENERATE("batch", "score", "heads", "patch");
  INFO(name);
  const auto table = [](const std::string& letter) {
    return "prompt,continuation,clean,corrupt,answer,wrong\nab,c,x1,x2,a,b\n" + letter + "b,c,x1,x2,a,b\n";
  };
  const TempFolder folder;
  const Arguments command = Arguments{name, "-m", fixture("gpt2"), "-t", "1"} +
                            (name == "batch" ? Arguments{"-n", "1"} : Arguments{}) + Arguments{"--input"};
  const std::string excel = folder.write("a.csv.gz", gzipped(table("\x80")));
  CHECK(run(command + Arguments{excel, "--encoding", "windows-1252"}).text() ==
        run(command + Arguments{folder.write("a.csv", table("€"))}).text());

  const Outcome refused = run(command + Arguments{excel});
  CHECK((refused.status == 1 && refused.out.empty()));
  CHECK_THAT(refused.err, mentions("line 3") && mentions("--encoding"));
  CHECK(run(command + Arguments{excel, "--encoding", "klingon"}).status == 2);
}

TEST_CASE("a run whose input is rewritten fails, and one whose input grew does not") {
  const std::string redirection = GENERATE(">", ">>");
  const TempFolder folder;
  std::string rows;
  // The results fill the pipe, so the run lasts until they are read.
  for (int i = 0; i < 8; ++i) rows += Json{{"prompt", "a"}, {"note", std::string(30'000, 'x')}}.dump() + '\n';
  const Outcome outcome = run_in_shell(
      R"(set -o pipefail; "$0" batch -m "$1" -t 1 -n 1 --input "$2" | { read -r; echo '{"prompt":"b"}' )" +
          redirection + R"( "$2"; cat; })",
      {fixture("gpt2"), folder.write("a.jsonl", rows)});
  CHECK(outcome.status == (redirection == ">" ? 1 : 0));
  CHECK((outcome.err.find("has changed during the run") != std::string::npos) == (redirection == ">"));
}

}  // namespace
}  // namespace attn_run::test
