// A state cannot be cut back as keys and values can, so all that shares, drops or forks pages is held to the
// result of a sequence that ran alone.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "attn_run/base/hash.h"
#include "attn_run/engine/engine.h"
#include "attn_run/model/cache_size.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/files.h"

using namespace attn_run;

namespace {

struct RowCounter final : Hook {
  bool wants(Site site, size_t layer) const override { return site == Site::resid && layer == 0; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> step, Rows /*values*/) override {
    rows += step.size();
  }

  size_t rows = 0;
};

struct StateRun {
  explicit StateRun(const Model& model, std::optional<uint64_t> cache_bytes = std::nullopt)
      : planner(model), runner(model.weights, {.cache_bytes = cache_bytes, .hook = counter}) {}

  std::vector<Json> answer(const std::vector<Request>& requests) {
    std::vector<std::shared_ptr<Answer>> answers;
    for (const Request& request : requests)
      runner.submit(answers.emplace_back(std::make_shared<Answer>(planner.plan(request), 0)));
    std::vector<Json> results;
    for (const auto& answer : answers) {
      runner.finish(*answer);
      results.push_back(answer->to_json());
    }
    return results;
  }

  std::shared_ptr<RowCounter> counter = std::make_shared<RowCounter>();
  Planner planner;
  Runner runner;
};

// The texts of one seed start alike.
test::Tokens seeded_text(size_t length, uint64_t seed = 0) {
  test::Tokens tokens;
  while (tokens.size() < length) tokens.push_back(3 + random_bits(seed, tokens.size()) % 290);
  return tokens;
}

Request continuing(const test::Tokens& prompt, size_t output) {
  return {.prompt = {.content = prompt}, .max_tokens = output, .ignore_eos = true, .logprobs = 0};
}

// Of the tokens from `first` on, with no scheduler.
std::vector<double> plain_logprobs(const Model& model, const test::Tokens& tokens, size_t first) {
  const test::Values all = test::logits(model.weights, tokens);
  const size_t vocabulary = model.config().vocabulary;
  std::vector<double> logprobs;
  for (size_t at = first; at < tokens.size(); ++at) {
    const std::span<const float> row(&all[(at - 1) * vocabulary], vocabulary);
    double total = 0;
    for (const double logit : row) total += std::exp(logit);
    logprobs.push_back(row[tokens[at]] - std::log(total));
  }
  return logprobs;
}

}  // namespace

TEST_CASE("with a state, a prefix is reused by whole pages, and changes nothing") {
  const Model model = load_model(test::fixture(GENERATE("lfm2", "qwen3_5")));
  StateRun shared(model);
  shared.answer({continuing(seeded_text(70), 2)});
  for (const auto& [length, reused] : {std::pair<size_t, size_t>{75, 64}, {66, 64}, {64, 0}}) {
    CAPTURE(length);
    const Request request = continuing(seeded_text(length), 2);
    shared.counter->rows = 0;
    CHECK(shared.answer({request}) == StateRun(model).answer({request}));
    CHECK(shared.counter->rows == length - reused + 1);
  }
}

TEST_CASE("with a state, a sequence that a small cache puts back gives the same result") {
  const Model model = load_model(test::fixture(GENERATE("lfm2", "qwen3_5")));
  std::vector<Request> requests;
  for (uint64_t seed = 0; seed < 3; ++seed) requests.push_back(continuing(seeded_text(58, seed), 10));
  StateRun roomy(model);
  StateRun tight(model, bytes_of_pages(model.config(), 3));
  CHECK(tight.answer(requests) == roomy.answer(requests));
  CHECK(tight.counter->rows > roomy.counter->rows);
}

TEST_CASE("with a state, each beam goes on from its own") {
  const Model model = load_model(test::fixture(GENERATE("lfm2", "qwen3_5")));
  test::Tokens tokens = seeded_text(60);
  Request request = continuing(tokens, 8);
  request.beams = 3;
  const Json result = StateRun(model).answer({request}).front();
  for (const Json& token : result["token_ids"]) tokens.push_back(token);
  CHECK(test::largest_difference(result["logprobs"].get<std::vector<double>>(),
                                 plain_logprobs(model, tokens, 60)) < 1e-5);
  CHECK(tokens.size() == 68);
}

TEST_CASE("with a state, choices that share a start are scored as each is alone") {
  const Model model = load_model(test::fixture(GENERATE("lfm2", "qwen3_5")));
  const test::Tokens prompt = seeded_text(GENERATE(62, 66));
  const auto alone = [&](const char* choice) {
    test::Tokens tokens = prompt;
    for (const TokenId token : model.tokenizer.encode(choice)) tokens.push_back(token);
    const std::vector<double> logprobs = plain_logprobs(model, tokens, prompt.size());
    return std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
  };
  const Request request{.prompt = {.content = prompt}, .choices = {"the cat sat", "the cat went on"}};
  const Json shares = StateRun(model).answer({request}).front().at("choice_probs");
  CHECK(std::log(shares.at("the cat sat").get<double>() / shares.at("the cat went on").get<double>()) ==
        Approx(alone("the cat sat") - alone("the cat went on")).margin(1e-4));
}
