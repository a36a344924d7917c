#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("each command's help ends with two examples") {
  for (const std::string command :
       {"generate", "batch", "score", "heads", "patch", "attend", "convert", "info", "tokenize", "bench"}) {
    const std::string help = run({command, "--help"}).text();
    const std::string examples = help.substr(help.rfind("Examples:\n"));
    CHECK(std::ranges::count(examples, '\n') == 3);
    CHECK_THAT(run({"--help"}).text(), mentions("\n  " + command + " "));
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
