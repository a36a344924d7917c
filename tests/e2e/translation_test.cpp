// Encoder-decoders and masks, on tiny models.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Outcome on(std::string_view model, const Arguments& arguments, std::string_view input = "") {
  return run(arguments + Arguments{"-m", fixture(model), "-t", "1"}, input);
}

std::string repeated(std::string_view piece, size_t count) {
  std::string text;
  while (count-- > 0) text += piece;
  return text;
}

}  // namespace

TEST_CASE("an encoder-decoder answers each source as it would alone, in any batch and cache") {
  const std::string model = GENERATE("t5", "bart", "original_translator");
  std::vector<Json> requests;
  for (size_t i = 0; i < 8; ++i)
    requests.push_back({{"prompt", repeated("the cat ", 1 + i % 4 * 4)}, {"beams", 1 + i / 3}, {"seed", 0}});
  requests.push_back({{"prompt", "the cat "}, {"choices", {"yes", "no"}}, {"seed", 0}});
  std::string rows;
  for (const Json& request : requests) rows += request.dump() + "\n";
  const Arguments batch{"batch", "--input", "-", "-n", "10", "--logprobs", "0"};
  const std::vector<Json> together = on(model, batch, rows).lines();

  const size_t token_bytes = on(model, {"info", "--json"}).json()["cache_per_token_bytes"];
  CHECK(on(model, batch + Arguments{"--cache-size", std::to_string(token_bytes * 64 * 4)}, rows).lines() ==
        together);
  CHECK(on(model, batch + Arguments{"--batch-size", "1"}, rows).lines() == together);
  for (const size_t i : {1, 7}) {
    const Json alone = on(model, batch, requests[i].dump()).json();
    CHECK(alone["logprobs"] == together[i]["logprobs"]);
    const Json scored{{"prompt", requests[i]["prompt"]}, {"continuation_ids", alone["token_ids"]}};
    CHECK(on(model, {"score", "--input", "-"}, scored.dump()).json()["logprobs"] == alone["logprobs"]);
  }
  CHECK(together[0]["logprobs"] != together[1]["logprobs"]);
}

TEST_CASE(
    "an encoder-decoder's own lengths and forced tokens hold, also in m.bin, unless the request has others") {
  const TempFolder model;
  std::filesystem::copy(fixture("bart"), model.path());
  model.write(
      "generation_config.json",
      R"({"decoder_start_token_id": 2, "eos_token_id": 2, "forced_bos_token_id": 0, "forced_eos_token_id": 2,
                  "num_beams": 2, "min_length": 30, "max_length": 7})");
  run({"convert", "-m", model.path(), "-t", "1", "-o", model / "m.bin", "--precision", "exact"}).text();
  const Arguments ask{"-m", model / GENERATE("", "m.bin"), "-t", "1", "-p", "The cat sat.", "--json"};
  const Json usual = run(ask).json();
  // Of 7, one is the start token and one the end token.
  CHECK(usual["token_ids"].size() == 5);
  CHECK(usual["token_ids"][0] == 0);
  CHECK(usual["finish_reason"] == "length");
  CHECK(run(ask + Arguments{"-n", "20"}).json()["token_ids"].size() == 19);
  CHECK(run(ask + Arguments{"--min-tokens", "3", "--logit-bias", "2=90"}).json()["token_ids"].size() == 3);
}

TEST_CASE("a source may fill the context, and a longer one is refused or cut") {
  const auto row = [](size_t tokens) {
    return Json{{"prompt", std::string(tokens, 'Q')}, {"continuation", "no"}}.dump();
  };
  const Arguments batch{"batch", "--input", "-", "-p", "{{ prompt }}", "-n", "200", "--stop", "e"};
  // The context is 256, and the tokenizer adds two.
  const Json full = on("bart", batch, row(254)).json();
  CHECK(full["prompt_tokens"] == 256);
  CHECK_THAT(on("bart", batch, row(255)).out, mentions("257 tokens, but the model's context holds 256"));
  const Json cut = on("bart", batch + Arguments{"--truncate", "prompt"}, row(300)).json();
  CHECK(cut["truncated_tokens"] == 46);
  CHECK(cut["token_ids"] == full["token_ids"]);

  const Arguments score{"score", "--input", "-"};
  CHECK_THAT(on("bart", score, row(255)).out, mentions("257 tokens"));
  CHECK(on("bart", score + Arguments{"--truncate"}, row(300)).json()["logprobs"] ==
        on("bart", score, row(254)).json()["logprobs"]);
}

TEST_CASE("each mask gets a token, in a row's text too, and choices rank tokens at one") {
  const Json filled = on("bert", {"-p", "a [MASK] b [MASK]", "--json", "--logprobs", "300"}).json();
  CHECK(filled["token_ids"].size() == 2);
  CHECK(filled["logprobs"][0] != filled["logprobs"][1]);
  const Json row = on("bert", {"batch", "--input", "-", "-p", "a {{ text }}", "--logprobs", "0"},
                      R"({"text": "[MASK] b [MASK]"})")
                       .json();
  CHECK(row["logprobs"] == filled["logprobs"]);

  const Json top = on("bert", {"-p", "a[MASK]", "--json", "--logprobs", "307"}).json()["top_logprobs"][0];
  const auto weight = [&](std::string_view token) {
    const auto found = std::ranges::find_if(top, [&](const Json& entry) { return entry["token"] == token; });
    return std::exp((*found)["logprob"].get<double>());
  };
  const Json chosen = on("bert", {"-p", "a[MASK]", "--json", "--choice", "x", "--choice", "y"}).json();
  CHECK(std::abs(chosen["choice_probs"]["x"].get<double>() - weight("x") / (weight("x") + weight("y"))) <
        1e-9);
}

TEST_CASE("a command that does not fit an encoder or a translator says which one does") {
  const auto refusal = [](std::string_view model, const Arguments& arguments) {
    const Outcome outcome = on(model, arguments, R"({"prompt": "a", "continuation": "b"})");
    CHECK((outcome.status != 0 && outcome.out.empty()));
    return outcome.err;
  };
  CHECK_THAT(refusal("mpnet", {"-p", "a"}), mentions("attn-run embed"));
  CHECK_THAT(refusal("bert_labels", {"batch", "--input", "-"}), mentions("attn-run classify"));
  CHECK_THAT(refusal("bert", {"-p", "a"}), mentions("no [MASK]"));
  CHECK_THAT(refusal("bert", {"-p", "[MASK]", "--beams", "2"}), mentions("--beams is for writing text"));
  CHECK_THAT(refusal("bert", {"score", "--input", "-"}), mentions("fill masks"));
  CHECK_THAT(refusal("t5", {"-p", " "}), mentions("the prompt is empty"));
  CHECK_THAT(refusal("t5", {"-i"}), mentions("a conversation needs") && mentions("encoder-decoder"));
  CHECK_THAT(refusal("t5", {"bench"}), mentions("bench needs"));
  CHECK_THAT(refusal("t5", {"score", "--text-file", "-"}), mentions("perplexity needs"));
  CHECK_THAT(refusal("t5", {"-p", "a", "--draft-model", fixture("llama")}), mentions("--draft-model needs"));
  CHECK_THAT(refusal("llama", {"-p", "a", "--draft-model", fixture("t5")}), mentions("a draft needs"));
}
