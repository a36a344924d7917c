// The phi3 fixture takes other rotary frequencies in sequences of more than 66 tokens.
#include <spdlog/fmt/ranges.h>

#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Tokens repetitive_text(size_t length) {
  Tokens tokens(length);
  for (size_t i = 0; i < length; ++i) tokens[i] = 40 + i % 5;
  return tokens;
}

// Of `token` after `text`, with no cache and no scheduler.
double logprob_after(const Weights& weights, const Tokens& text, TokenId token) {
  const Values all = logits(weights, text);
  const std::span<const float> last = std::span(all).last(weights.config.vocabulary);
  double sum = 0;
  for (const float logit : last) sum += std::exp(double{logit});
  return last[token] - std::log(sum);
}

}  // namespace

TEST_CASE("a text that grows past longrope's length starts over, and no draft takes it there early") {
  const Weights weights = load_model(fixture("phi3")).weights;
  Tokens text = repetitive_text(62);
  const Arguments drafts =
      GENERATE(Arguments{"--no-draft"}, Arguments{}, Arguments{"--draft-model", fixture("phi3")});
  const Json result =
      run(Arguments{"-m", fixture("phi3"), "-t", "1", "--prompt-ids", fmt::to_string(fmt::join(text, ",")),
                    "-n", "10", "--ignore-eos", "--logprobs", "0", "--json"} +
          drafts)
          .json();
  for (size_t i = 0; i < 10; ++i) {
    const TokenId token = result["token_ids"][i];
    CHECK(result["logprobs"][i].get<double>() == Approx(logprob_after(weights, text, token)).margin(1e-5));
    text.push_back(token);
  }
}

TEST_CASE("short and long texts with one start do not share its pages") {
  const Weights weights = load_model(fixture("phi3")).weights;
  const std::vector<size_t> lengths{66, 67, 65, 130, 30};
  std::string rows;
  for (const size_t length : lengths)
    rows += Json{{"prompt_ids", repetitive_text(length)}, {"continuation_ids", {7}}}.dump() + "\n";
  const std::vector<Json> results =
      run({"score", "-m", fixture("phi3"), "-t", "1", "--input", "-", "--batch-size", GENERATE("1", "8")},
          rows)
          .lines();
  for (size_t i = 0; i < lengths.size(); ++i)
    CHECK(results.at(i)["logprob"].get<double>() ==
          Approx(logprob_after(weights, repetitive_text(lengths[i]), 7)).margin(1e-5));
}
