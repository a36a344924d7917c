#include "model_copy.h"
#include "recorded.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("layers with a state give the same bits in any chunks and company, on any threads and target") {
  const std::string name = GENERATE("lfm2", "qwen3_5");
  CAPTURE(name);
  const Weights weights = load_model(fixture(name)).weights;
  const Tokens tokens = Recorded(name).tokens;
  const Values expected = logits(weights, tokens);
  for (const size_t chunk : {1, 2, 63, 64})
    CHECK(largest_difference(logits(weights, tokens, {.chunk = chunk}), expected) == 0);
  const Tokens other(tokens.rbegin(), tokens.rend() - 3);
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(kernels->name);
    CHECK(largest_difference(batch_logits(weights, {other, tokens}, {{3, kernels}, 40})[1], expected) == 0);
  }
}

TEST_CASE("what a family with a state has that we do not implement is refused by name") {
  const auto [name, changes, message] = GENERATE(table<std::string, std::string, std::string>({
      {"lfm2", R"({"conv_bias": true})", "conv_bias"},
      {"lfm2", R"({"architectures": ["Lfm2BidirectionalModel"]})", "the causal LFM2"},
      {"lfm2", R"({"layer_types": ["conv", "mamba", "conv", "conv"]})", "full_attention and conv"},
      {"lfm2", R"({"tie_embedding": false, "tie_word_embeddings": true})", "no tensor lm_head.weight"},
      {"lfm2", R"({"block_auto_adjust_ff_dim": false})", "needs [50, 72]"},
      {"lfm2", R"({"block_ff_dim": 100})", "needs [63, 72]"},
      {"lfm2", R"({"conv_L_cache": 0})", "convolution taps"},
      {"qwen3_5", R"({"layer_types": ["linear_attention"]})", "1 entries for 5 layers"},
      {"qwen3_5", R"({"hidden_act": "gelu"})", "hidden_act"},
      {"qwen3_5", R"({"linear_num_key_heads": 4})", "cannot share 4 key heads"},
  }));
  const ModelCopy folder(name);
  folder.patch("config.json", changes);
  CHECK_THROWS_WITH(folder.load(), mentions(message));
}
