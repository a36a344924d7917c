#include "attn_run/inspect/recorder.h"

#include <cmath>
#include <numeric>

#include "attn_run/inspect/survey.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/files.h"
#include "support/mixed_layers.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// The rows of q and k in layer 2.
struct QueriesAndKeys final : Hook {
  bool wants(Site site, size_t layer) const override {
    return layer == 2 && (site == Site::q || site == Site::k);
  }

  void visit(Site site, size_t /*layer*/, std::span<const Row> rows, Rows values) override {
    for (size_t r = 0; r < rows.size(); ++r)
      (site == Site::q ? q : k).emplace_back(values[r].begin(), values[r].end());
  }

  std::vector<Values> q;
  std::vector<Values> k;
};

}  // namespace

TEST_CASE("dumps and head scores cover the layers that have attention, by their own numbers") {
  Model model = load_model(fixture("llama"));
  model.weights = mixed_layers();
  const Tokens tokens = random_tokens(70);
  Recorder recorder(model, choose_kernels(), {parse_head_set("*.*", model.config())}, {70, 70});
  logits(model.weights, tokens, {.hook = &recorder});
  const AttentionMap map = recorder.map(tokens);
  REQUIRE(map.layers.size() == 2);
  CHECK(map.layers[1].number == 2);

  QueriesAndKeys plain;
  logits(model.weights, tokens, {.hook = &plain});
  Values expected;
  for (const Values& key : plain.k)
    expected.push_back(
        std::exp(0.125F * std::inner_product(key.begin(), key.end(), &plain.q.back()[64], 0.0F)));
  const float total = std::accumulate(expected.begin(), expected.end(), 0.0F);
  for (float& weight : expected) weight /= total;
  Values row(70);
  map.compute(1, 1, {69, 70}, {row.data(), 1, row.size()});
  CHECK(largest_difference(row, expected) < 1e-6);

  const Survey survey = survey_heads(model, {&tokens, 1}, AttentionKind::decoder, {});
  CHECK(survey.layers == std::vector<size_t>{0, 2});
  CHECK(survey.heads[1][1].sink.value() == score_heads(map, 1).at(3).sink.value());
  CHECK_THROWS_WITH(parse_head_set("1.0", model.config()), mentions("0, 2"));
}
