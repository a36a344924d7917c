#include <map>

#include "oracle.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/random_model.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// Looks at every site and changes nothing.
struct Onlooker final : Hook {
  bool wants(Site /*site*/, size_t /*layer*/) const override { return true; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> /*rows*/, Rows /*values*/) override {
    ++visits;
  }

  size_t visits = 0;
};

// Keeps what it sees of one sequence, by site and layer.
struct Notes final : Hook {
  bool wants(Site /*site*/, size_t /*layer*/) const override { return true; }
  void visit(Site site, size_t layer, std::span<const Row> /*rows*/, Rows values) override {
    for (size_t r = 0; r < values.rows; ++r)
      seen[{site, layer}].emplace_back(values[r].begin(), values[r].end());
  }

  std::map<std::pair<Site, size_t>, std::vector<slow::Vector>> seen;
};

struct RelativeError {
  void add(const auto& found, const slow::Vector& expected) {
    for (size_t i = 0; i < expected.size(); ++i) {
      error += std::pow(found[i] - expected[i], 2);
      size += expected[i] * expected[i];
    }
  }
  double value() const { return std::sqrt(error / size); }

  double error = 0;
  double size = 0;
};

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

}  // namespace

TEST_CASE("the decoder computes what a plain f64 transformer does") {
  for (const RandomModel& model : random_models) {
    if (is_quantized(model.format)) continue;
    CAPTURE(model.name);
    const Weights weights = model.weights();
    const Tokens tokens = random_tokens(70);
    const Values found = logits(weights, tokens);
    Oracle oracle(weights);
    RelativeError error;
    for (size_t at = 0; at < tokens.size(); ++at)
      error.add(&found[at * RandomModel::vocabulary], oracle.next(tokens[at]));
    CHECK(error.value() < 2e-6);
    CHECK(error.size / static_cast<double>(found.size()) > 0.25);
  }
}

// Rounding to bytes turns any small difference into a large one, so from each site on the two start afresh.
TEST_CASE("from each site to the next, a quantized decoder computes what an f64 one that rounds does") {
  for (const RandomModel& model : {random_models[4], random_models[5], narrow_model}) {
    const Weights weights = model.weights();
    const Tokens tokens = random_tokens(70);
    Notes notes;
    const Values found = logits(weights, tokens, {.hook = &notes});
    size_t at = 0;
    std::map<Site, RelativeError> errors;
    Oracle oracle(weights, [&](Site site, size_t layer, const slow::Vector& expected) {
      errors[site].add(notes.seen.at({site, layer})[at], expected);
      return notes.seen.at({site, layer})[at];
    });
    RelativeError logit_error;
    for (; at < tokens.size(); ++at)
      logit_error.add(&found[at * RandomModel::vocabulary], oracle.next(tokens[at]));
    // A value halfway between two bytes may round either way, and one such input costs up to 3e-4.
    CHECK(logit_error.value() < 4e-4);
    CHECK(errors.size() == 8);
    for (const auto& [site, error] : errors) {
      CAPTURE(model.name, site);
      // Attention's weights are good to 1e-4 before they are rounded, so about 1 in 200 goes the other way.
      // That makes a quarter of the 1% error that rounding them does.
      CHECK(error.value() < (site == Site::z ? 0.004 : 4e-4));
    }
  }
}

TEST_CASE("logits are the same bits however a sequence is run") {
  for (const RandomModel& model : random_models) {
    CAPTURE(model.name);
    const Weights weights = model.weights();
    const Tokens tokens = random_tokens(RandomModel::length);
    const Values expected = logits(weights, tokens, {.chunk = tokens.size()});

    for (const size_t threads : {2, 3}) {
      CAPTURE(threads);
      CHECK(same_bits(logits(weights, tokens, {{threads}, tokens.size()}), expected));
      const Values decoded = logits(weights, {tokens.begin(), tokens.begin() + 3}, {{threads}, 1});
      CHECK(same_bits(decoded, std::span(expected).first(decoded.size())));
    }
    for (const Kernels* kernels : usable_kernels()) {
      for (const size_t chunk : {1, 65}) {
        CAPTURE(kernels->name, chunk);
        CHECK(same_bits(logits(weights, tokens, {{1, kernels}, chunk}), expected));
      }
    }
    const std::vector<Tokens> batch{random_tokens(3, 2), random_tokens(90, 3), tokens, random_tokens(64, 4)};
    CHECK(same_bits(batch_logits(weights, batch, {.chunk = 7})[2], expected));
    CHECK(same_bits(batch_logits(weights, batch, {{2}, 96})[2], expected));

    Onlooker onlooker;
    CHECK(same_bits(logits(weights, tokens, {.hook = &onlooker}), expected));
    CHECK(onlooker.visits > 0);
  }
}

TEST_CASE("rows that want no logits, and pages that were used or copied, change nothing") {
  for (const RandomModel& model : random_models) {
    CAPTURE(model.name);
    const Weights weights = model.weights();
    const Tokens tokens = random_tokens(40);
    const Values expected = logits(weights, tokens);
    const auto row_of = [&](size_t position) {
      return std::span(expected).subspan(position * RandomModel::vocabulary, RandomModel::vocabulary);
    };
    Decoder decoder(weights, {}, 2);
    const auto run = [&](const Tokens& text, Range positions, PageId page) {
      std::vector<Row> rows;
      for (const uint32_t at : positions.indices()) rows.push_back({0, at, text[at], at % 10 == 9, &page});
      return decoder.run({rows});
    };

    run(random_tokens(page_size, 2), {0, page_size}, 0);
    CHECK(run(tokens, {0, 5}, 0).rows == 0);
    decoder.copy_page(0, 1);
    const Rows found = run(tokens, {5, 40}, 1);
    REQUIRE(found.rows == 4);
    for (size_t r = 0; r < found.rows; ++r) CHECK(same_bits(found[r], row_of(10 * r + 9)));
  }
}
