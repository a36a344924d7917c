#include <algorithm>
#include <regex>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// The first group of each match.
std::vector<std::string> captures(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

}  // namespace

TEST_CASE("each command is listed, and its help ends with two examples of it that use only its options") {
  const std::string command = GENERATE("generate", "batch", "score", "heads", "patch", "attend", "convert",
                                       "info", "tokenize", "bench");
  CAPTURE(command);
  CHECK_THAT(run({"--help"}).text(), mentions("\n  " + command + " "));

  const std::string help = run({command, "--help"}).text();
  const size_t heading = help.rfind("\nExamples:\n");
  REQUIRE(heading != std::string::npos);
  const auto options = captures(help.substr(0, heading), R"((?:\n  |, )(--?[a-z][a-z-]*))");
  const auto examples = captures(help.substr(heading), R"(\n  (.+))");
  REQUIRE(examples.size() == 2);
  CHECK(examples[0] != examples[1]);
  for (const std::string& example : examples) {
    CAPTURE(example);
    CHECK_THAT(example, mentions(command == "generate" ? "attn-run -" : "attn-run " + command));
    for (const std::string& option : captures(example, R"( (--?[a-z][a-z-]*))")) {
      CAPTURE(option);
      CHECK(std::ranges::find(options, option) != options.end());
    }
  }
}

TEST_CASE("wrong usage gets status 2, a message that names the cause, and nothing on stdout") {
  const std::vector<std::pair<Arguments, std::string>> cases{
      {{"scor"}, "Did you mean score?"},
      {{"Hello there"}, "A prompt goes after -p"},
      {{"--tempreature", "1"}, "Did you mean --temperature?"},
      {{"--max_tokens=3"}, "Did you mean --max-tokens?"},
      {{"-p", "two", "words"}, "'words' belongs to no option"},
      {{"-p"}, "--prompt"},
      {{"-p", "a", "-n", "many"}, "--max-tokens: expected a whole number"},
      {{"-p", "a", "--top-p", "1.5"}, "--top-p: expected a number from 0 to 1"},
      {{"-p", "a", "-t", "0"}, "--threads: expected a whole number from 1"},
      {{"-p", "a", "--cache-size", "12 parsecs"}, "--cache-size: expected a size"},
      {{"-p", "a", "--bos", "--no-bos"}, "contradicts"},
      {{"-p", "a", "--prompt-ids", "1"}, "more than one prompt"},
      {{"-p", "caf\xE9"}, "UTF-8"},
      {{"-p", "a", "--heads", "0.0"}, "need --dump-attention"},
      {{"-p", "a", "--dump-attention", "a.png"}, "a.png"},
      {{"-p", "a", "--dump-attention", "-", "--json"}, "all of stdout"},
      {{"-p", "a", "--samples", "2", "-m", fixture("gpt2")}, "greedy samples"},
      {{"-p", "a", "--samples", "65537"}, "65,536"},
      {{"-p", "a", "--logprobs", "1025"}, "1,024"},
      {Arguments(1025, "--stop=a"), "the limit is 1,024"},
      {Arguments(1025, "--choice=a"), "the limit is 1,024"},
      {{}, "there is no prompt"},
  };
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run(arguments);
    CHECK_THAT(outcome.err, mentions(cause));
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
  }
}
