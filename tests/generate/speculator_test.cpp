// A draft model changes no result, and saves steps.
#include "attn_run/base/input_file.h"
#include "attn_run/generate/answer.h"
#include "attn_run/generate/runner.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

struct StepCounter final : Hook {
  bool wants(Site site, size_t layer) const override { return site == Site::resid && layer == 0; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> /*rows*/, Rows /*values*/) override {
    ++steps;
  }
  size_t steps = 0;
};

struct Drafted {
  std::vector<Json> results;
  size_t steps;
};

Drafted generate_with(
    const std::string& draft, size_t samples, double temperature, size_t pages,
    const std::function<void()>& after_loading = [] {}) {
  const Planner planner(load_model(test::source_path("tests/frozen/0.1/folder")));
  const auto counter = std::make_shared<StepCounter>();
  // Time passes only in the real model's steps.
  RunnerOptions options{.hook = counter, .clock = [=] { return static_cast<double>(counter->steps); }};
  if (!draft.empty()) options.draft = std::make_shared<Weights>(load_model(test::source_path(draft)).weights);
  options.cache_bytes = pages * (planner.model().config().attention.page_bytes() +
                                 (options.draft ? options.draft->config.attention.page_bytes() : 0));
  after_loading();
  Runner runner(planner.model().weights, options);
  std::vector<std::shared_ptr<Answer>> answers;
  for (size_t i = 0; i < samples; ++i) {
    const Request request{.prompt = {.content = std::string(30 + i, 'a')},
                          .max_tokens = 90,
                          .ignore_eos = true,
                          .logprobs = 1,
                          .temperature = temperature,
                          .repetition_penalty = 1.3};
    runner.submit(answers.emplace_back(std::make_shared<Answer>(planner.plan(request), i, 0)));
  }
  while (runner.step()) {
  }
  Drafted drafted{.steps = counter->steps};
  for (const auto& answer : answers) drafted.results.push_back(answer->to_json());
  return drafted;
}

}  // namespace

TEST_CASE("a draft model, good or bad, changes no byte, even where pages run out") {
  const auto [samples, temperature, pages] =
      GENERATE(table<size_t, double, size_t>({{1, 0, 9}, {1, 1, 9}, {2, 0.7, 20}, {2, 0.7, 5}}));
  const Drafted plain = generate_with("", samples, temperature, pages);
  const Drafted good = generate_with("tests/frozen/0.1/mixed.bin", samples, temperature, pages);
  CHECK(good.results == plain.results);
  if (pages > 5) CHECK(good.steps < 0.7 * plain.steps);
  CHECK(generate_with("tests/frozen/0.1/q8.bin", samples, temperature, pages).results == plain.results);
}

TEST_CASE("a draft model that fails is left out, and the answer goes on") {
  const test::TempFolder folder;
  const auto path = folder.write("draft.bin", read_bytes(test::source_path("tests/frozen/0.1/mixed.bin")));
  const auto touch = [&] { last_write_time(path, last_write_time(path) + std::chrono::seconds(1)); };
  CHECK(generate_with(path, 1, 0, 9, touch).results == generate_with("", 1, 0, 9).results);
}
