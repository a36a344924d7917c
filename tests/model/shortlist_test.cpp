#include <cstring>

#include "support/catch.h"
#include "support/decoding.h"
#include "support/random_model.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// Enough for a head of 2 MiB, and its last panel is part padding.
constexpr size_t many_tokens = 16'450;

// How the head's columns differ.
enum class Columns { freely, in_low_bits, not_at_all };

// Every logit is far below the padding's 0, as in GPT-2.
Weights with_large_head(Columns columns) {
  const Weights small = random_models[4].weights();
  Config config = small.config;
  config.vocabulary = many_tokens;
  RandomTensors tensors;
  tensors.store = small.store;
  tensors.add_linear("head", PanelFormat::q8, config.width, many_tokens);
  tensors.add_floats("head.bias", many_tokens, -100, columns == Columns::freely ? -99.5F : -100);
  if (columns == Columns::freely) return {config, tensors.store};

  const size_t inputs = padded(config.width);
  tensors.add_floats("head.scales", many_tokens, 1e-3F, 1e-3F);
  const auto panels = tensors.store.add_panels("head", PanelFormat::q8, inputs, padded(many_tokens));
  const auto sums = tensors.store.add<int32_t>("head.sums", DType::i32, {padded(many_tokens)});
  for (size_t i = 0; i < panels.size(); ++i) {
    const int weight = 40 + (columns == Columns::in_low_bits ? static_cast<int>(tensors.uniform(0, 8)) : 0);
    panels[i] = static_cast<std::byte>(weight);
    sums[i / (inputs * panel_width) * panel_width + i / 4 % panel_width] += weight;
  }
  return {config, tensors.store};
}

// The greatest, with all that tie with the last of them.
std::vector<std::pair<size_t, float>> greatest(std::span<const float> logits, size_t count) {
  Values sorted(logits.begin(), logits.end());
  std::ranges::nth_element(sorted, sorted.begin() + static_cast<ptrdiff_t>(count - 1), std::greater());
  std::vector<std::pair<size_t, float>> found;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] >= sorted[count - 1]) found.emplace_back(token, logits[token]);
  }
  return found;
}

constexpr size_t steps = Shortlist::first_wait + 6;

// Checks each step against one that asks for all logits. Returns how many of them left some inexact.
size_t shortened_steps(const Weights& weights, const Compute& compute, size_t rows, size_t best) {
  Decoder whole(weights, compute, 1);
  Decoder shortened(weights, compute, 1);
  const PageId page = 0;
  const Tokens tokens = random_tokens(steps * rows);
  size_t count = 0;
  for (uint32_t at = 0; at < tokens.size();) {
    std::vector<Row> step;
    for (; step.size() < rows; ++at) step.push_back({0, at, tokens[at], true, &page});
    const Rows expected = whole.run({step});
    const Rows found = shortened.run({.rows = step, .best_logits = best});
    for (size_t r = 0; r < rows; ++r) CHECK(greatest(found[r], best) == greatest(expected[r], best));
    count += std::ranges::equal(found[0], expected[0]) ? 0 : 1;
  }
  return count;
}

}  // namespace

TEST_CASE("a shortlist has the same greatest logits as the whole head, on any CPU and threads") {
  const Weights weights = with_large_head(Columns::freely);
  size_t threads = 0;
  for (const Kernels* kernels : usable_kernels()) {
    for (const auto& [rows, best] : {std::pair<size_t, size_t>{1, 1}, {3, 4}}) {
      CAPTURE(kernels->name, rows, best);
      CHECK(shortened_steps(weights, {threads++ % 3 + 1, kernels}, rows, best) > 0);
    }
  }
}

TEST_CASE("a shortlist finds the greatest logits where its four bits cannot tell the tokens apart") {
  for (const Columns columns : {Columns::in_low_bits, Columns::not_at_all})
    CHECK(shortened_steps(with_large_head(columns), {}, 1, 2) == 0);
}
