#include "attn_run/generate/answer.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "attn_run/base/hash.h"
#include "attn_run/convert/convert.h"
#include "attn_run/generate/scoring.h"
#include "attn_run/loader/loader.h"
#include "generate/lookup.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

struct Outcome {
  std::vector<Json> lines;
  size_t steps = 0;
};

Outcome answer_all(const Model& model, const std::vector<Request>& requests,
                   const RunnerOptions& options = {}) {
  const Planner planner(model);
  Runner runner(model.weights, options);
  std::vector<std::shared_ptr<Answer>> answers;
  for (const Request& request : requests)
    runner.submit(
        answers.emplace_back(std::make_shared<Answer>(planner.plan(request), request.seed.value_or(0))));
  Outcome outcome;
  while (runner.step()) ++outcome.steps;
  for (const auto& answer : answers) outcome.lines.push_back(answer->to_json());
  return outcome;
}

// Prompts that share starts and repeat themselves, under every kind of setting.
Request random_request(uint64_t seed) {
  uint64_t drawn = 0;
  const auto below = [&](size_t count) { return random_bits(seed, drawn++) % count; };
  std::vector<TokenId> ids(below(3) * 50, 9);
  for (size_t i = 1 + below(40); i > 0; --i) ids.push_back(static_cast<TokenId>(40 + below(3)));
  Request request{.prompt = {.content = ids}, .max_tokens = below(80), .seed = seed, .logprobs = 0};
  switch (seed % 5) {
    case 0: request.choices = {"yes", "no", "yes and no"}; break;
    case 1:
      request.json_schema =
          std::make_shared<Json>(parse_json(R"({"enum": [{"kind": "first"}, {"kind": "second"}]})"));
      request.max_tokens = 60;
      break;
    case 2: request.temperature = 1, request.top_p = 0.9, request.repetition_penalty = 1.2; break;
    case 3: request.temperature = 0.1, request.logprobs = 3; break;
    default: request.stops = {"e"};
  }
  return request;
}

Model llama() { return load_model(test::fixture("llama")); }

}  // namespace

TEST_CASE("no result depends on its neighbours, the threads, the cache or drafting") {
  const Model exact = load_model(test::fixture("gemma3"));
  for (const Model& model : {exact, convert_model(exact, Precision::q8, {}, no_progress).model}) {
    std::vector<Request> requests;
    std::vector<Json> alone;
    for (uint64_t seed = 0; seed < 20; ++seed) {
      Request request = requests.emplace_back(random_request(seed));
      request.draft = false;
      alone.push_back(answer_all(model, {request}).lines[0]);
    }
    const size_t page = model.config().attention.page_bytes();
    CHECK(answer_all(model, requests).lines == alone);
    CHECK(answer_all(model, requests, {.batch_size = 1}).lines == alone);
    for (uint64_t seed = 0; seed < 6; ++seed) {
      const RunnerOptions options{.compute = {1 + seed % 3},
                                  .batch_size = 2 + random_bits(seed, 0) % 8,
                                  .cache_bytes = (4 + random_bits(seed, 1) % 8) * page};
      CHECK(answer_all(model, requests, options).lines == alone);
    }
  }
}

TEST_CASE("a text that repeats itself is drafted in far fewer steps") {
  Request request{
      .prompt = {.content = std::vector<TokenId>{5}}, .max_tokens = 100, .logit_bias = {{77, 100}}};
  const Outcome drafted = answer_all(llama(), {request});
  request.draft = false;
  const Outcome plain = answer_all(llama(), {request});
  CHECK(drafted.lines == plain.lines);
  CHECK(plain.steps == 100);
  CHECK(drafted.steps < 30);
}

TEST_CASE("a draft takes up a copy again one token after an edit") {
  std::vector<TokenId> text(20);
  std::iota(text.begin(), text.end(), 1);
  text.insert(text.end(), {1, 2, 3, 4, 5, 6});
  Lookup lookup;
  CHECK(lookup.guess(text, 3) == std::vector<TokenId>{7, 8, 9});
  text.insert(text.end(), {99, 9});
  CHECK(lookup.guess(text, 3) == std::vector<TokenId>{10, 11, 12});
  CHECK(Lookup().guess(text, 3).empty());
}

TEST_CASE("each of several end tokens stops, and is left out") {
  for (const TokenId end : {0U, 2U}) {
    Request request{.prompt = {.content = "Hi"}, .max_tokens = 3, .logit_bias = {{end, 100}}};
    Json line = answer_all(llama(), {request}).lines[0];
    CHECK(line["finish_reason"] == "stop");
    CHECK(line["token_ids"].empty());
    request.ignore_eos = true;
    line = answer_all(llama(), {request}).lines[0];
    CHECK(line["finish_reason"] == "length");
    CHECK(line["token_ids"] == Json{end, end, end});
  }
}

TEST_CASE("prompt and output together never pass the context") {
  const Model model = load_model(test::fixture(GENERATE("llama", "gpt2")));
  const auto answer = [&](size_t prompt) {
    return answer_all(model, {{.prompt = {.content = std::vector<TokenId>(prompt, 9)}, .ignore_eos = true}})
        .lines[0];
  };
  CHECK(answer(508)["token_ids"].size() == 4);
  CHECK(answer(511)["finish_reason"] == "length");
  CHECK_THROWS_WITH(answer(512), mentions("no room for output"));
  CHECK_THROWS_WITH(answer(513), mentions("513 tokens, but the model's context holds 512"));
}

TEST_CASE("scoring a text gives the log-probabilities with which it was written") {
  const Model model = llama();
  const Json line = answer_all(model, {{.prompt = {.content = std::vector<TokenId>{5}},
                                        .max_tokens = 99,
                                        .ignore_eos = true,
                                        .logprobs = 0,
                                        .temperature = 1}})
                        .lines[0];
  std::vector<TokenId> text = line["token_ids"];
  text.insert(text.begin(), 5);
  double total = 0;
  for (const double logprob : line["logprobs"]) total += logprob;

  const TextScore whole = score_text(model.weights, &model.weights, text, {100, 100}, {}, no_progress);
  CHECK(whole.scored == 99);
  CHECK(whole.perplexity == Approx(std::exp(-total / 99)));
  CHECK(std::abs(whole.kl) < 1e-6);
  CHECK(whole.same_top == 1);
  // Windows that do not overlap lose their first tokens; those that do lose only the text's.
  CHECK(score_text(model.weights, nullptr, text, {25, 25}, {}, no_progress).scored == 96);
  CHECK(score_text(model.weights, nullptr, text, {25, 10}, {}, no_progress).scored == 99);
  CHECK(score_text(model.weights, nullptr, text, {25, 10, 2}, {}, no_progress).tokens == 35);
}

TEST_CASE("a choice ends with the token that closes the template's turns") {
  Model model = llama();
  model.defaults.end_tokens = {0, 1, 2};
  const auto end_of_turn = [&](const std::string& form) {
    model.prompts =
        PromptBuilder(model.tokenizer, {form, {{"eos_token", "<|im_end|>"}}}, model.config().vocabulary);
    return Planner(model).plan({.prompt = {.content = "Hi"}, .choices = {"a", "b"}})->end_of_turn;
  };
  CHECK(end_of_turn("{% if tools %}<|endoftext|>{% endif %}{{ messages[0].content }}<|im_start|>:") == 1U);
  CHECK(end_of_turn("<|endoftext|>[{{ messages[0].content }}]") == 2U);
}

TEST_CASE("a draft never makes a text outgrow the cache") {
  const Model model = llama();
  const Request request{.prompt = {.content = std::vector<TokenId>(60, 77)},
                        .stops = {model.tokenizer.decode(std::vector<TokenId>(3, 77))},
                        .logit_bias = {{77, 100}}};
  const Outcome outcome =
      answer_all(model, {request}, {.cache_bytes = model.config().attention.page_bytes()});
  CHECK(outcome.lines[0]["finish_reason"] == "stop");
}
