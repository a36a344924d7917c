// CTest puts the emulated driver first on the library path.
#include <cmath>

#include "attention/cuda/device.h"
#include "attention/suite/cases.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/environment.h"
#include "support/files.h"

using namespace attn_run;

namespace {

// Switches off the first head of the first layer.
struct Ablation final : Hook {
  bool wants(Site site, size_t layer) const override { return site == Site::z && layer == 0; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> /*rows*/, Rows values) override {
    for (size_t r = 0; r < values.rows; ++r) std::fill_n(values[r].begin(), panel_width, 0.F);
  }
};

// Of the last of 70 tokens, which run as a step with no logits and a step with one row of them.
std::vector<float> last_logits(const Model& model, Backend backend, Hook* hook) {
  const std::vector<PageId> pages{1, 0};
  std::vector<Row> rows;
  for (uint32_t i = 0; i < 70; ++i) {
    rows.push_back({.position = i,
                    .token = static_cast<TokenId>(i * 7 % 50),
                    .wants_logits = i == 69,
                    .pages = pages.data()});
  }
  Decoder decoder(model.weights, {.threads = 2, .backend = backend}, pages.size());
  decoder.run({.rows = std::span(rows).first(60), .hook = hook});
  const std::span<float> logits = decoder.run({.rows = std::span(rows).subspan(60), .hook = hook})[0];
  return {logits.begin(), logits.end()};
}

// z's first number, for one token whose q, k and v are all `value`. It should be `value` again.
float attend_to_self(const AttentionShape& shape, float value, PageId page = 0, size_t pages = 1) {
  const std::unique_ptr<Attention> attention = make_cuda_attention(shape, {.pages = pages});
  std::vector<float> values(shape.heads * shape.head_width(), value);
  std::vector<float> z(values.size());
  const ConstRows input{values.data(), 1, values.size()};
  const Row row{.pages = &page};
  run_team(2, [&](Worker& worker) {
    attention->store(worker, 0, {&row, 1}, input, input);
    attention->attend(worker, 0, {&row, 1}, input, {z.data(), 1, z.size()}, KeysOf::own);
  });
  return z[0];
}

AttentionShape one_head(size_t size, bool int8 = false) {
  return {.heads = 1, .kv_heads = 1, .head_size = size, .scale = 1, .layers = {{.int8 = int8}}};
}

}  // namespace

TEST_CASE("the CUDA back end agrees with the oracle") {
  REQUIRE(cuda::Device().name() == "an emulated GPU");
  for (const test::Case& each : test::attention_cases()) {
    INFO(each.name);
    CHECK_NOTHROW(each.run({make_cuda_attention, test::f16_tolerance}));
  }
}

TEST_CASE("a model gives the CPU's logits through CUDA, with and without a hook") {
  const Model model = load_model(test::fixture("gemma3"));
  Ablation ablation;
  for (Hook* hook : std::vector<Hook*>{nullptr, &ablation}) {
    CHECK_THAT(last_logits(model, Backend::cuda, hook),
               Catch::Matchers::Approx(last_logits(model, Backend::cpu, hook)).margin(1e-4));
  }
}

TEST_CASE("pages take device memory only once they are used") {
  CHECK(attend_to_self(one_head(64), 3, 12'345, 100'000'000) == 3);
}

TEST_CASE("a number too large for f16 gives NaN, not a wrong result") {
  CHECK(attend_to_self(one_head(64, true), 65504) == 65504);
  CHECK(std::isnan(attend_to_self(one_head(64, true), 70000)));
  CHECK(attend_to_self(one_head(64), 70000) == 70000);
}

TEST_CASE("running out of device memory is an error that says what to do") {
  AttentionShape shape{.heads = 64, .kv_heads = 64, .head_size = 256, .scale = 1};
  shape.layers.resize(200);
  CHECK_THROWS_WITH(attend_to_self(shape, 1), mentions("out of memory") && mentions("`cache_size`"));
}

TEST_CASE("heads that the kernels do not handle are refused") {
  CHECK_THROWS_WITH(attend_to_self(one_head(257), 1), mentions("size 257"));
}

TEST_CASE("a driver with no GPU is told apart from no driver") {
  test::Environment environment;
  environment.set("CUDA_VISIBLE_DEVICES", "");
  CHECK_THROWS_WITH(cuda::Device(), mentions("no NVIDIA GPU"));
}
