#include "attn_run/base/input_file.h"
#include "attn_run/inspect/ablation.h"
#include "attn_run/inspect/recorder.h"
#include "model_copy.h"
#include "recorded.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// [layers, heads, queries, tokens]
Values attention_rows(const AttentionMap& map, const std::vector<uint32_t>& queries) {
  Values weights;
  const size_t tokens = map.token_ids.size();
  for (size_t layer = 0; layer < map.layers.size(); ++layer) {
    for (size_t head = 0; head < map.matrices(layer); ++head) {
      for (const size_t query : queries) {
        weights.resize(weights.size() + tokens);
        map.compute(layer, head, {query, query + 1}, {&weights[weights.size() - tokens], 1, tokens});
      }
    }
  }
  return weights;
}

}  // namespace

TEST_CASE("every family gives PyTorch's logits and attention") {
  const std::string name = GENERATE(from_range(fixture_names));
  CAPTURE(name);
  const Recorded expected(name);
  const Model model = load_model(fixture(name));
  const Values plain = logits(model.weights, expected.tokens);
  CHECK(largest_difference(plain, expected.logits) < logit_tolerance);

  const size_t length = expected.tokens.size();
  const auto recorder = std::make_shared<Recorder>(
      model, choose_kernels(), Selection{parse_head_set("*.*", model.config())}, Extent{length, length});
  CHECK(largest_difference(logits(model.weights, expected.tokens, {.chunk = 9, .hook = recorder.get()}),
                           plain) == 0);
  CHECK(largest_difference(attention_rows(recorder->map(expected.tokens), expected.queries),
                           expected.attention) < 5e-5);
}

TEST_CASE("in every family, ablating a head is zeroing its part of the output projection") {
  const std::string name = GENERATE(from_range(fixture_names));
  CAPTURE(name);
  const Model model = load_model(fixture(name));
  const size_t layer = model.config().attention.attends(0) ? 0 : 1;
  const Linear& output = model.weights.layers[layer].output;
  TensorStore store = model.weights.store;
  const std::span<std::byte> panels =
      store.add_panels(layer_tensor(layer, "output"), output.format, output.inputs, output.outputs);
  std::copy_n(output.panels, panels.size(), panels.begin());
  const size_t head_bytes = panel_bytes(output.format, model.config().attention.head_width());
  for (size_t at = 0; at < panels.size(); at += panel_bytes(output.format, output.inputs))
    std::ranges::fill(panels.subspan(at + head_bytes, head_bytes), std::byte{0});

  const Recorded plain(name);
  Ablation ablation(parse_head_set(std::to_string(layer) + ".1", model.config()), model.config());
  const Values ablated = logits(model.weights, plain.tokens, {.hook = &ablation});
  CHECK(largest_difference(ablated, logits({model.config(), store}, plain.tokens)) == 0);
  CHECK(largest_difference(ablated, plain.logits) > 0.1);
}

TEST_CASE("a config in the spelling of transformers 4 gives the same model") {
  const std::string name = GENERATE("llama3", "gemma3", "phi3", "lfm2", "qwen3_5");
  const ModelCopy folder(name);
  folder.write("config.json", read_bytes(folder / "config.v4.json"));
  CHECK(content_hash(folder.load()) == content_hash(load_model(fixture(name))));
}

TEST_CASE("weights are packed to the same bytes on any target and thread count") {
  const std::string name = GENERATE("gpt2", "llama3", "original");
  const uint64_t expected = content_hash(load_model(fixture(name)));
  for (const Kernels* kernels : usable_kernels()) {
    CHECK(content_hash(load_model(fixture(name), {.compute = {3, kernels}})) == expected);
  }
}

TEST_CASE("m.bin holds the whole model") {
  const std::string name = GENERATE(from_range(fixture_names));
  CAPTURE(name);
  Model original = load_model(fixture(name));
  original.source = "org/name";
  original.kl = 0.00125;
  const TempFolder folder;
  OutputFile out(folder / "any name");
  save_model(original, out);
  out.commit();

  const Model model = load_model(folder / "any name");
  const Tokens tokens = Recorded(name).tokens;
  CHECK(largest_difference(logits(model.weights, tokens), logits(original.weights, tokens)) == 0);
  CHECK(model.prompts.build({"The cat sat."}).ids == original.prompts.build({"The cat sat."}).ids);
  CHECK(model.defaults.end_tokens == original.defaults.end_tokens);
  CHECK(model.stored_hash == content_hash(model));
  CHECK(model.source == "org/name");
  CHECK(model.kl == 0.00125);
}
