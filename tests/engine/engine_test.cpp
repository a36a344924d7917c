#include "attn_run/engine/engine.h"

#include <future>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "attn_run/inspect/ablation.h"
#include "attn_run/openai/openai.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

EngineOptions tiny() { return {.model = test::fixture("llama"), .threads = 1}; }

Request of_ids(size_t prompt, size_t output, TokenId token = 9) {
  return {.prompt = {.content = std::vector<TokenId>(prompt, token)},
          .max_tokens = output,
          .ignore_eos = true,
          .logprobs = 1,
          .temperature = 1,
          .draft = false};
}

Json alone(const Request& request, const EngineOptions& options = tiny()) {
  Engine engine(options);
  const auto answer = engine.submit(engine.plan(request));
  engine.finish(*answer);
  return answer->to_json();
}

Error error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  return Error("nothing was thrown");
}

// Calls `react` with the rows that enter the first layer.
struct OnRows final : Hook {
  explicit OnRows(std::function<void(std::span<const Row>)> reaction) : react(std::move(reaction)) {}
  bool wants(Site site, size_t layer) const override { return site == Site::resid && layer == 0; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> rows, Rows /*values*/) override {
    react(rows);
  }

  std::function<void(std::span<const Row>)> react;
};

}  // namespace

TEST_CASE("a cancelled job gives its place to the next in one step, and leaves its prefix behind") {
  const Model model = load_model(test::fixture("llama"));
  const Planner planner(model);
  size_t rows = 0;
  const auto counter = std::make_shared<OnRows>([&](std::span<const Row> step) { rows = step.size(); });
  Runner runner(model.weights, {.batch_size = 1, .hook = counter});
  std::vector<std::shared_ptr<Answer>> answers;
  for (const Request& request : {of_ids(100, 300), of_ids(50, 300, 8), of_ids(103, 1)})
    runner.submit(answers.emplace_back(std::make_shared<Answer>(planner.plan(request), 0)));
  size_t steps = 0;
  CHECK(!runner.finish(*answers[0], [&] { return ++steps < 3; }));
  answers[1]->cancel();  // while it waits

  CHECK(runner.step());
  CHECK(!runner.step());
  CHECK(rows == 3);
  CHECK(answers[2]->to_json() == alone(of_ids(103, 1)));
  for (const auto& answer : {answers[0], answers[1]}) {
    CHECK(answer->done());
    CHECK(error_of([&] { answer->result(); }).kind() == Error::Kind::cancelled);
  }
}

TEST_CASE("a job that is too long for the cache, or whose hook throws, fails alone") {
  EngineOptions options = tiny();
  options.cache_size = 2 * Engine(tiny()).model().config().attention.page_bytes();
  Engine engine(options);
  const auto thrower = std::make_shared<OnRows>([](std::span<const Row> /*rows*/) { fail("no, thanks"); });
  const auto too_long = engine.submit(engine.plan(of_ids(200, 1)));
  const auto outgrows = engine.submit(engine.plan(of_ids(120, 20)));
  const auto hooked = engine.submit(engine.plan(of_ids(5, 5)), 0, {.editor = thrower});
  const auto good = engine.submit(engine.plan(of_ids(5, 20)));
  while (engine.step()) {
  }
  CHECK(good->to_json() == alone(of_ids(5, 20)));
  CHECK_THROWS_WITH(hooked->result(), "no, thanks");
  for (const auto& answer : {too_long, outgrows}) {
    const Error error = error_of([&] { answer->result(); });
    CHECK(error.kind() == Error::Kind::too_long);
    CHECK(error.field() == "cache_size");
  }
}

TEST_CASE("a step that fails as a whole ends its jobs, and spoils no later one") {
  const Model model = load_model(test::fixture("llama"));
  bool is_broken = true;
  const auto fault = std::make_shared<OnRows>([&](std::span<const Row> /*rows*/) {
    if (std::exchange(is_broken, false)) fail("the device is lost");
  });
  Runner runner(model.weights, {.hook = fault});
  const auto plan = Planner(model).plan(of_ids(100, 4));
  const auto first = std::make_shared<Answer>(plan, 0);
  const auto second = std::make_shared<Answer>(plan, 0);
  runner.submit(first);
  CHECK_THROWS_WITH(runner.step(), "the device is lost");
  runner.submit(second);
  runner.finish(*second);
  CHECK_THROWS_WITH(first->result(), "the device is lost");
  CHECK(second->to_json() == alone(of_ids(100, 4)));
}

TEST_CASE("an error has a kind and the field to change, and names no flag") {
  const Engine engine(tiny());
  Request request;
  const Error bad_value = error_of([&] { set_field(request, "top_p", 2); });
  CHECK(bad_value.field() == "top_p");
  CHECK_THAT(bad_value.what(), mentions("top_p: expected a number from 0 to 1"));

  const Error clash =
      error_of([&] { engine.plan({.prompt = {.content = "a", .system = "b", .raw = true}}); });
  CHECK((clash.kind() == Error::Kind::usage && clash.field() == "raw"));
  CHECK_THAT(clash.what(), mentions("which `raw` turns off"));
  CHECK(error_of([&] { engine.plan(of_ids(513, 1)); }).kind() == Error::Kind::too_long);
  CHECK(error_of([&] { Engine(engine.model(), {.ablate = "99.0"}); }).field() == "ablate");
  CHECK(error_of([&] {
          openai::parse(openai::Endpoint::completions, {{"prompt", "a"}, {"best_of", 9}}, {}, engine.model());
        }).field() == "best_of");
  // What an error quotes is not its wording.
  CHECK(error_of([] { fail("found {}", "`seed`"); }).field().empty());
}

TEST_CASE("each request field gives back what it was set to") {
  const Json given =
      parse_json(R"({"system": "s", "raw": true, "bos": false, "think": true, "date": "2025-01-31",
      "max_tokens": -1, "stop": ["a"], "choices": ["x", "y"], "json_schema": {"type": "null"}, "seed": 7,
      "top_k": 0, "top_p": 0.5, "presence_penalty": -1.5})");
  Request request;
  for (const RequestField& field : request_fields()) {
    if (given.contains(field.name)) field.set(request, given[field.name]);
  }
  for (const RequestField& field : request_fields()) {
    if (given.contains(field.name)) CHECK(field.get(request) == given[field.name]);
  }
  CHECK(!set_field(request, "date", "a column of the user's own"));
}

TEST_CASE("one job's ablation is the engine's, and touches no other job") {
  Request request = of_ids(70, 8);
  if (GENERATE(false, true)) request = {.prompt = request.prompt, .choices = {"yes", "no"}};
  Engine engine(tiny());
  const Config& config = engine.model().config();
  const auto ablation = std::make_shared<Ablation>(parse_head_set("0.*", config), config);
  const auto ablated = engine.submit(engine.plan(request), 0, {.editor = ablation});
  const auto plain = engine.submit(engine.plan(request));
  while (engine.step()) {
  }
  EngineOptions options = tiny();
  options.ablate = "0.*";
  CHECK(ablated->to_json() == alone(request, options));
  CHECK(plain->to_json() == alone(request));
  CHECK(plain->to_json() != ablated->to_json());
}

TEST_CASE("results outlive their engine") {
  const auto [result, map] = Engine(tiny()).look(of_ids(5, 3), "0.1");
  CHECK(result.token_ids == alone(of_ids(5, 3))["token_ids"].get<std::vector<TokenId>>());
  std::vector<float> row(8);
  map.compute(0, 0, {7, 8}, {row.data(), 1, row.size()});
  CHECK(std::accumulate(row.begin(), row.end(), 0.0) == Approx(1));
}

TEST_CASE("clients on many threads stream what each would get alone") {
  Engine engine(tiny());
  const std::jthread stepper([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!engine.step()) engine.wait_for_jobs(std::chrono::milliseconds(5));
    }
  });
  const auto client = [&](size_t prompt) {
    const auto answer = std::make_shared<Answer>(engine.plan(of_ids(prompt, 12)), 0);
    const auto whole = std::make_shared<std::promise<Result>>();
    answer->on_step = [answer, whole, sum = Result()]() mutable {
      const Result piece = answer->take_new();
      sum.text += piece.text;
      std::ranges::copy(piece.logprobs, std::back_inserter(sum.logprobs));
      if (answer->done()) whole->set_value(sum);
    };
    engine.submit(answer);
    return whole->get_future().get();
  };
  std::vector<std::future<Result>> clients;
  for (size_t i = 0; i < 6; ++i) clients.push_back(std::async(std::launch::async, client, 60 + i));
  for (size_t i = 0; i < clients.size(); ++i) {
    const Result streamed = clients[i].get();
    const Json expected = alone(of_ids(60 + i, 12));
    CHECK(Json(streamed.text) == expected["text"]);
    CHECK(Json(streamed.logprobs) == expected["logprobs"]);
  }
}

TEST_CASE("an OpenAI body may have both a stop string and a JSON format") {
  Engine engine(tiny());
  const Json body = parse_json(R"({"prompt": "a", "stop": "cd", "response_format":
      {"type": "json_schema", "json_schema": {"schema": {"const": "abcdef"}}}})");
  const auto answer = engine.submit(
      engine.plan(openai::parse(openai::Endpoint::completions, body, {}, engine.model()).requests.at(0)));
  engine.finish(*answer);
  CHECK(answer->result().text.ends_with("\"ab"));
}
