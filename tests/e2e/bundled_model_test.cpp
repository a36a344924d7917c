#include <set>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("with no -m, the bundled model tells a story, and one line says how to pick a real model") {
  const Outcome outcome = run({"--prompt", "Once upon a time", "--json"});
  CHECK_THAT(outcome.err, mentions("-m HuggingFaceTB/"));
  CHECK(std::ranges::count(outcome.err, '\n') == 1);

  const Json story = outcome.json();
  CHECK_THAT(story["text"].get<std::string>(), mentions("there was a"));
  CHECK(story["finish_reason"] == "stop");
  // A story that loops has few distinct tokens.
  const auto tokens = story["token_ids"].get<std::vector<int>>();
  CHECK(std::set(tokens.begin(), tokens.end()).size() > tokens.size() / 3);
}

TEST_CASE("the bundled model has a previous-token head and an induction head") {
  const Json heads = run({"heads", "--json"}).json()["heads"];
  for (const std::string score : {"previous", "induction"}) {
    INFO(score);
    CHECK(std::any_of(heads.begin(), heads.end(), [&](const Json& head) { return head[score] > 0.5; }));
  }
}

TEST_CASE("the bundled model's tokens spell any text") {
  const std::string text = "Größe:\t42 日本語 🙂";
  const std::string ids = run({"tokenize", "-p", text, "--json"}).json()["token_ids"].dump();
  CHECK_THAT(run({"tokenize", "--decode", ids.substr(1, ids.size() - 2)}).text(), mentions(text));
}

TEST_CASE("the bundled model is small and exact, and can be converted and timed") {
  CHECK(file_size(source_path("models/tiny.bin")) <= 4'000'000);
  CHECK(run({"info", "--json"}).json()["precision"] == "exact");
  CHECK(run({"bench", "-t", "1", "--json"}).json()["decode_tokens_per_s"] > 0);

  const TempFolder folder;
  REQUIRE(run({"convert", "-t", "1", "--output", folder / "q8.bin"}).status == 0);
  CHECK(run({"info", "-m", folder / "q8.bin", "--json"}).json()["kl"] < 0.01);
}
