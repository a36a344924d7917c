#include "attn_run/generate/sampler.h"

#include <cmath>
#include <numeric>

#include "attn_run/base/hash.h"
#include "attn_run/generate/logits.h"
#include "generate/stop_text.h"
#include "support/catch.h"

using namespace attn_run;

namespace {

// Tokens far apart, so that they fall in different blocks of the sampler. The others are all but impossible.
constexpr std::array<TokenId, 5> likely_tokens{1400, 3, 700, 511, 512};
constexpr std::array<double, 5> chances{0.4, 0.25, 0.2, 0.1, 0.05};

std::vector<float> logits() {
  std::vector<float> values(1472, -200);
  for (size_t i = 0; i < likely_tokens.size(); ++i)
    values[likely_tokens[i]] = static_cast<float>(std::log(chances[i]) + 2);
  return values;
}

TokenId pick(const Sampler& sampler, size_t position = 0) {
  std::vector<float> row = logits();
  return sampler.pick(choose_kernels(), std::span(row).first(1409), position);
}

// Each count lies within four deviations of what `weights` predict.
void check_draws(const Sampling& sampling, std::array<double, 5> weights) {
  constexpr size_t draws = 6000;
  const Sampler sampler(sampling, 7, {});
  std::map<TokenId, double> counts;
  for (size_t position = 0; position < draws; ++position) ++counts[pick(sampler, position)];
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t i = 0; i < likely_tokens.size(); ++i) {
    const double chance = weights[i] / total;
    CHECK(std::abs(counts[likely_tokens[i]] - draws * chance) <=
          4 * std::sqrt(draws * chance * (1 - chance)));
  }
  CHECK(counts.size() == likely_tokens.size());
}

}  // namespace

TEST_CASE("tokens are drawn as often as the settings say") {
  check_draws({.temperature = 1}, chances);
  check_draws({.temperature = 0.5}, {0.16, 0.0625, 0.04, 0.01, 0.0025});
  check_draws({.temperature = 1, .top_k = 2}, {0.4, 0.25});
  check_draws({.temperature = 1, .top_p = 0.8}, {0.4, 0.25, 0.2});
  check_draws({.temperature = 1, .top_p = 0}, {1});
  check_draws({.temperature = 1, .min_p = 0.2}, {0.4, 0.25, 0.2, 0.1});
  // Top-p sees what top-k leaves: 0.65 of 0.85 is past 0.7.
  check_draws({.temperature = 1, .top_k = 3, .top_p = 0.7}, {0.4, 0.25});
  check_draws({.logit_bias = {{1400, -INFINITY}, {512, std::log(4.F)}}, .temperature = 1},
              {0, 0.25, 0.2, 0.1, 0.2});
}

TEST_CASE("only the repetition penalty counts the prompt, and only the frequency penalty counts repeats") {
  const std::vector<TokenId> prompt{1400};
  const Sampling repetition{.repetition_penalty = 2};
  CHECK(pick(Sampler(repetition, 0, prompt)) == 3);

  // The best token leads by log(0.4 / 0.25) = 0.47.
  for (const Sampling& sampling : {Sampling{.presence_penalty = 0.3}, Sampling{.frequency_penalty = 0.3}}) {
    Sampler sampler(sampling, 0, prompt);
    sampler.accept(1400);
    CHECK(pick(sampler) == 1400);
    sampler.accept(1400);
    CHECK(pick(sampler) == (sampling.frequency_penalty > 0 ? 3 : 1400));
  }
  const Sampling presence{.presence_penalty = 0.5};
  Sampler sampler(presence, 0, prompt);
  CHECK(pick(sampler) == 1400);
  sampler.accept(1400);
  CHECK(pick(sampler) == 3);
}

TEST_CASE("the best tokens are those of a stable sort") {
  std::vector<float> values(3001);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(random_bits(1, i) % 200);
  std::vector<TokenId> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](TokenId id) { return values[id]; });
  for (const Kernels* kernels : usable_kernels()) {
    CHECK(best_token(*kernels, values) == order[0]);
    for (const ptrdiff_t count : {1, 5, 40, 3001}) {
      CHECK(best_tokens(*kernels, values, count) == std::vector(order.begin(), order.begin() + count));
    }
  }
}

TEST_CASE("logits that are not finite are an error") {
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> row = logits();
    row.back() = bad;
    CHECK_THROWS_WITH(check_logits(choose_kernels(), row, 9), mentions("not finite at position 9"));
  }
}

TEST_CASE("text is held back while it may be the start of a stop string") {
  const std::vector<std::string> stops{"DEFGHIJ", "zz"};
  std::string text;
  for (const char* piece : {"abDEF", "G", "HI"}) {
    CHECK_FALSE(append_until_stop(text, piece, stops));
    CHECK(before_possible_stop(text, stops) == "ab");
  }
  CHECK(before_possible_stop(text + "x", stops) == "abDEFGHIx");
  CHECK(append_until_stop(text, "Jzz", stops));
  CHECK(text == "ab");
}
