#include "attention/suite/cases.h"
#include "support/catch.h"
#include "support/environment.h"

using namespace attn_run;

TEST_CASE("the CPU back end agrees with the oracle, on every target") {
  for (const Kernels* kernels : usable_kernels()) {
    const auto make = [&](const AttentionShape& shape, const AttentionLimits& limits) {
      return make_cpu_attention(shape, limits, *kernels);
    };
    for (const test::Case& each : test::attention_cases()) {
      INFO(kernels->name << ": " << each.name);
      CHECK_NOTHROW(each.run({make, test::int8_tolerance}));
    }
  }
}

TEST_CASE("asking for CUDA where it cannot run says what is missing") {
  test::Environment environment;
  environment.set("CUDA_VISIBLE_DEVICES", "");
  const AttentionShape shape{.heads = 1, .kv_heads = 1, .head_size = 64, .scale = 1, .layers = {{}}};
  CHECK_THROWS_WITH(make_attention(Backend::cuda, shape, {}, choose_kernels()),
                    mentions(built_with_cuda() ? "no NVIDIA" : "built without CUDA"));
}
