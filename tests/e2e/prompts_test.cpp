#include <cmath>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Outcome on_gpt2(const char* command, const Arguments& more, std::string_view input = "") {
  return run(Arguments{command, "-t", "1", "-m", fixture("gpt2")} + more, input);
}

Json scored(const Json& row) {
  Json line = on_gpt2("score", {"--input", "-"}, row.dump()).json();
  line.erase("check");
  return line;
}

double chance_of(const std::string& prompt, const std::string& continuation) {
  return std::exp(scored({{"prompt", prompt}, {"continuation", continuation}})["logprob"].get<double>());
}

Json choice_probs(const std::string& prompt, const std::vector<std::string>& choices) {
  Arguments arguments{"-p", prompt, "--json"};
  for (const std::string& choice : choices) arguments.push_back("--choice=" + choice);
  return on_gpt2("generate", arguments).json()["choice_probs"];
}

}  // namespace

TEST_CASE("a choice's probability leaves out the longer choices whose tokens begin with it") {
  // " the" and " there" are a token each, so they exclude each other already. Each digit is a token.
  const std::vector<std::string> choices{"100", "1", " the", "12", "10", " there", "2"};
  std::vector<double> expected;
  expected.reserve(choices.size());
  for (const std::string& choice : choices) expected.push_back(chance_of("N:", choice));
  expected[1] -= expected[3] + expected[4];
  expected[4] -= expected[0];
  double total = 0;
  for (const double chance : expected) total += chance;

  const Json row{{"prompt", "N:"}, {"choices", choices}};
  const Json logprobs = scored(row)["choice_logprobs"];
  const Json probs = choice_probs("N:", choices);
  for (size_t i = 0; i < choices.size(); ++i) {
    CHECK(logprobs[i].get<double>() == Approx(std::log(expected[i])).epsilon(1e-10));
    CHECK(probs[choices[i]].get<double>() == Approx(expected[i] / total).epsilon(1e-10));
  }
  CHECK(on_gpt2("batch", {}, row.dump()).json()["choice_probs"] == probs);
}

TEST_CASE("the space at the boundary may be on either side, in choices, score and patch") {
  CHECK(choice_probs("It is ", {"there", "1"})["1"] == choice_probs("It is", {" there", " 1"})[" 1"]);
  CHECK(scored({{"prompt", "It is "}, {"continuation", "there"}}) ==
        scored({{"prompt", "It is"}, {"continuation", " there"}}));
  const auto patched = [](const std::string& before, const std::string& answer, const std::string& wrong) {
    const Json row{
        {"clean", "XA" + before}, {"corrupt", "XB" + before}, {"answer", answer}, {"wrong", wrong}};
    return on_gpt2("patch", {"--json", "--site", "resid"}, row.dump()).json();
  };
  CHECK(patched(" ", "cat", "dog") == patched("", " cat", " dog"));
  const Json digits = patched(" ", "1", "2");
  CHECK(digits == patched("", " 1", " 2"));
  CHECK(digits["tokens"] == Json{"X", "A", " "});
}

TEST_CASE("a prompt or template file loses one final newline, and CRLF is LF") {
  const TempFolder folder;
  const auto [saved, meant] = GENERATE(table<std::string, std::string>(
      {{"a\nb:\n", "a\nb:"}, {"a\r\nb:\r\n", "a\nb:"}, {"a\r\nb:\r\n\r\n", "a\nb:\n"}}));
  const std::string file = folder.write("p.txt", saved);
  const Arguments answer{"-n", "1", "--json", "--logprobs", "0"};
  const std::string expected = on_gpt2("generate", answer + Arguments{"-p", meant}).text();
  CHECK(on_gpt2("generate", answer + Arguments{"-f", file}).text() == expected);
  CHECK(on_gpt2("generate", answer, saved).text() == expected);
  CHECK(on_gpt2("heads", {"--json", "-f", file}).text() == on_gpt2("heads", {"--json", "-p", meant}).text());
  CHECK(on_gpt2("batch", {"-n", "1", "-f", file}, "{\"a\":1}").text() ==
        on_gpt2("batch", {"-n", "1", "-p", meant}, "{\"a\":1}").text());

  // A text that is measured keeps its final newline, and here each byte is a token.
  CHECK(on_gpt2("tokenize", {"--json", "-f", file}).json()["token_ids"].size() == saved.size());
  CHECK(on_gpt2("score", {"--text-file", file}).json()["tokens"] == meant.size() + 1);
}

TEST_CASE("a request that could only give an empty or foregone answer is refused") {
  const TempFolder folder;
  const std::string full(512, '~');
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{"--raw", "-p", full}, "no room for output"},
      {{"--raw", "-p", full, "-n", "-1"}, "no room for output"},
      {{"-f", folder.write("empty.txt", "")}, "empty.txt is empty"},
      {{"-p", "Sum up:", "-f", folder.write("blank.txt", "\xEF\xBB\xBF\r\n")}, "blank.txt is empty"},
      {{"-p", ""}, "the prompt is empty"},
      {{"-p", "a", "--choice", "A,B"}, "\"A,B\" is the only choice"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run(Arguments{"-t", "1", "-m", fixture("llama")} + arguments);
    CHECK(outcome.status != 0);
    CHECK_THAT(outcome.err, mentions(cause));
  }
  CHECK(on_gpt2("generate", {"-p", full, "-n", "0", "--json"}).json()["prompt_tokens"] == 512);
}

TEST_CASE("system text beside the messages counts in a file and in a row, and a lost field is named") {
  const auto on_llama = [](const Arguments& arguments, std::string_view input) {
    return run(arguments + Arguments{"--json", "-m", fixture("llama")}, input);
  };
  const auto object = R"({"system": "S", "messages": [{"role": "user", "content": "U", "name": "N"}]})";
  const auto list = R"([{"role": "system", "content": "S"}, {"role": "user", "content": "U"}])";
  const Outcome tokens = on_llama({"tokenize", "--messages", "-"}, object);
  CHECK(tokens.text() == on_llama({"tokenize", "--messages", "-"}, list).text());
  CHECK_THAT(tokens.err, mentions("leaves out the messages' fields [\"name\"]"));
  CHECK(on_llama({"heads", "-t", "1", "--input", "-"}, object).text() ==
        on_llama({"heads", "-t", "1", "--messages", "-"}, list).text());
}
