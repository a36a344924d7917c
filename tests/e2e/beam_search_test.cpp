// Beam search and the bans that go with it, as a user sets them.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Outcome search(const Arguments& options, const std::filesystem::path& model = fixture("llama")) {
  return run(Arguments{"-m", model, "-t", "1", "--prompt-ids", "40,41,42", "--json"} + options);
}

double sum_of_logprobs(const Json& result) {
  const auto logprobs = result["logprobs"].get<std::vector<double>>();
  return std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
}

}  // namespace

TEST_CASE("with a beam for every text, beam search ranks them as scoring them all does") {
  // The bias is the same for each token that is left, so it changes no rank.
  const std::vector<int> allowed{50, 51, 52};
  Arguments options{"-n", "3", "--beams", "9", "--samples", "9", "--logprobs", "0"};
  for (const int id : allowed) options = options + Arguments{"--logit-bias", std::to_string(id) + "=100"};
  std::string rows;
  std::vector<std::pair<double, Json>> all;
  for (size_t code = 0; code < 27; ++code) {
    all.emplace_back(0, Json{allowed[code / 9], allowed[code / 3 % 3], allowed[code % 3]});
    rows += Json{{"prompt_ids", {40, 41, 42}}, {"continuation_ids", all.back().second}}.dump() + "\n";
  }
  const TempFolder folder;
  const auto scores =
      run({"score", "-m", fixture("llama"), "-t", "1", "--input", folder.write("a.jsonl", rows)}).lines();
  for (size_t i = 0; i < all.size(); ++i) all[i].first = -scores.at(i)["logprob"].get<double>();
  std::ranges::sort(all, {}, &std::pair<double, Json>::first);

  const auto found = search(options).lines();
  REQUIRE(found.size() == 9);
  for (size_t rank = 0; rank < found.size(); ++rank) {
    CHECK(found[rank]["token_ids"] == all[rank].second);
    CHECK(std::abs(sum_of_logprobs(found[rank]) + all[rank].first) < 1e-9);
    CHECK(std::abs(found[rank]["beam_score"].get<double>() - (100 - all[rank].first / 3)) < 1e-3);
  }
}

TEST_CASE("beams give the same bytes on any threads, batch size and cache") {
  const TempFolder folder;
  std::string rows;
  for (int i = 0; i < 6; ++i)
    rows += Json{{"prompt_ids", std::vector(50 + 3 * i, 40 + i % 2)}, {"beams", 2 + i}}.dump() + "\n";
  const Arguments batch{"batch", "-m", fixture("llama"), "--input", folder.write("a.jsonl", rows),
                        "-n",    "16"};
  const std::string expected = run(batch + Arguments{"-t", "1"}).text();
  const size_t token_bytes = run({"info", "-m", fixture("llama"), "--json"}).json()["cache_per_token_bytes"];
  CHECK(run(batch + Arguments{"-t", "2", "--batch-size", "1"}).text() == expected);
  CHECK(run(batch + Arguments{"-t", "1", "--cache-size", std::to_string(3 * 64 * token_bytes)}).text() ==
        expected);
}

TEST_CASE("a request's bans, least length and forced tokens are followed") {
  using Ids = std::vector<int>;
  const auto ids = [](const Arguments& options) {
    const Arguments bias{"--logit-bias", "50=300", "--logit-bias", "51=200", "--logit-bias", "52=100"};
    return search(Arguments{"-n", "5", "--temperature", "0"} + bias + options).json()["token_ids"].get<Ids>();
  };
  CHECK(ids({"--no-repeat-ngram", "2"}) == Ids{50, 50, 51, 50, 52});
  CHECK(ids({"--forced-first", "7", "--forced-last", "8", "--beams", GENERATE("1", "3")}) ==
        Ids{7, 50, 50, 50, 8});
  const Json config = read_json(fixture("llama") / "config.json");
  const Json end = config["eos_token_id"].is_array() ? config["eos_token_id"][0] : config["eos_token_id"];
  CHECK(ids({"--logit-bias", end.dump() + "=900", "--min-tokens", "2"}) == Ids{50, 50});
}

TEST_CASE("a model's own beam search is followed, also from m.bin, until the request says otherwise") {
  const TempFolder model;
  std::filesystem::copy(fixture("llama"), model.path());
  model.write("generation_config.json", R"({"num_beams": 3, "length_penalty": 2.0, "early_stopping": true})");
  run({"convert", "-m", model.path(), "-t", "1", "-o", model / "m.bin", "--precision", "exact"}).text();
  const Json asked =
      search({"-n", "8", "--beams", "3", "--length-penalty", "2", "--early-stopping", "true"}).json();
  CHECK(asked.contains("beam_score"));
  CHECK(search({"-n", "8"}, model.path()).json() == asked);
  CHECK(search({"-n", "8"}, model / "m.bin").json() == asked);
  CHECK(!search({"-n", "8", "--beams", "1"}, model.path()).json().contains("beam_score"));
  CHECK(!search({"-n", "8", "--temperature", "1"}, model.path()).json().contains("beam_score"));
  CHECK(!search({"--regex", "[a-c]{2}"}, model.path()).json().contains("beam_score"));
}

TEST_CASE("beams refuse what they cannot do") {
  CHECK_THAT(search({"--beams", "2", "--temperature", "1"}).err, mentions("does not sample"));
  CHECK_THAT(search({"--beams", "2", "--regex", "a+"}).err, mentions("no JSON schema or regex"));
  CHECK_THAT(search({"--beams", "2", "--samples", "3"}).err, mentions("Raise --beams"));
  CHECK_THAT(search({"--early-stopping", "soon"}).err, mentions("true, false or never"));
  CHECK_THAT(search({"--forced-first", "99999"}).err, mentions("--forced-first names token 99999"));
}

TEST_CASE("a dump shows the beam that won") {
  const TempFolder folder;
  const Json result = search({"-n", "6", "--beams", "4", "--dump-attention", folder / "beams.json"}).json();
  std::string ids = "40,41,42";
  for (const Json& id : result["token_ids"]) ids += "," + id.dump();
  run({"-m", fixture("llama"), "-t", "1", "--prompt-ids", ids, "-n", "0", "--dump-attention",
       folder / "read.json"})
      .text();
  CHECK(read_json(folder / "beams.json")["attention"] == read_json(folder / "read.json")["attention"]);
}

TEST_CASE("a beam search that stopped is run again when an error asks for a higher limit") {
  const TempFolder folder;
  // The bias lets a text stop at once, but with this penalty a longer one wins.
  const Json searched{{"prompt", "a"},       {"beams", 2},
                      {"length_penalty", 2}, {"early_stopping", "never"},
                      {"stop", "Q"},         {"logit_bias", {{"51", 7}}}};
  const std::string rows = searched.dump() + "\n" + R"({"prompt": "a", "regex": "[0-9]{20}"})";
  const Arguments batch{"batch", "-m", fixture("llama"), "-t", "1", "--input", folder.write("a.jsonl", rows)};
  CHECK(run(batch + Arguments{"-n", "4", "--output", folder / "resumed.jsonl"}).status != 0);
  CHECK_THAT(read_text(folder / "resumed.jsonl"), mentions(R"("token_ids":[51],"finish_reason":"stop")"));
  run(batch + Arguments{"-n", "30", "--output", folder / "resumed.jsonl"}).text();
  CHECK(read_text(folder / "resumed.jsonl") == run(batch + Arguments{"-n", "30"}).text());
}
