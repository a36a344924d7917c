#include <random>

#include "attn_run/base/error.h"
#include "gguf_copy.h"
#include "model_copy.h"
#include "recorded.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("a GGUF file gives the logits of the folder that it was made from") {
  for (const auto& [name, twin] : twins) {
    CAPTURE(name);
    const ModelCopy folder(name);
    folder.patch("config.json", twin.config_changes);
    const Tokens tokens = Recorded(name).tokens;
    const double difference = largest_difference(logits(GgufCopy(name).load().weights, tokens),
                                                 logits(folder.load().weights, tokens));
    CHECK(difference <= (name == "llama3" || name == "qwen3_5" ? logit_tolerance : 0));
  }
}

TEST_CASE("Qwen3.5's merged projections and its blocks for further tokens change nothing") {
  GgufCopy file("qwen3_5");
  const Tokens tokens = Recorded("qwen3_5").tokens;
  const Values expected = logits(file.load().weights, tokens);
  const auto merge = [&](const std::string& block, const char* first, const char* second, const char* both) {
    GgufEntry merged = file.tensors.extract(block + first + ".weight").mapped();
    const GgufEntry rest = file.tensors.extract(block + second + ".weight").mapped();
    merged.shape[0] += rest.shape[0];
    merged.bytes += rest.bytes;
    file.tensors[block + both + ".weight"] = merged;
  };
  for (const char* block : {"blk.0.", "blk.2.", "blk.4."}) {
    merge(block, "attn_qkv", "attn_gate", "attn_qkv_gate");
    merge(block, "ssm_beta", "ssm_alpha", "ssm_beta_alpha");
  }
  file.tensors["blk.5.ffn_down.weight"] = file.tensors["blk.5.nextn.eh_proj.weight"] = f32_entry({1}, {1});
  CHECK_THROWS_WITH(file.load(), mentions("more layers"));
  file.keys["qwen35.block_count"] = 6;
  file.keys["qwen35.nextn_predict_layers"] = 1;
  CHECK(largest_difference(logits(file.load().weights, tokens), expected) == 0);
}

TEST_CASE("a GGUF file brings its tokenizer, template, end tokens and sampling") {
  GgufCopy file("llama");
  const Model folder = load_model(fixture("llama"));
  file.keys["tokenizer.chat_template"] = folder.prompts.format().chat_template;
  file.keys["general.sampling.temp"] = 0.6;
  file.keys["general.sampling.top_k"] = 20;
  file.keys["tokenizer.ggml.eot_token_id"] = 17;
  file.keys["tokenizer.ggml.padding_token_id"] = -1;
  const Model model = file.load();
  const PromptSpec question{"Is the cat in the river? <|im_end|> é"};
  CHECK(model.prompts.build(question).ids == folder.prompts.build(question).ids);
  CHECK(model.defaults.end_tokens == Tokens{0, 17, 2});
  CHECK(model.defaults.temperature == 0.6);
  CHECK(model.defaults.top_k == 20);
  REQUIRE(model.files.size() == 1);
  CHECK(exists(model.files[0]));
  CHECK(model.files[0].filename() == model.name);

  file.tensors.clear();
  CHECK(load_model_text(file.path()).prompts.build(question).ids == folder.prompts.build(question).ids);
  CHECK_THROWS_WITH(file.load(), mentions("token_embd.weight is missing"));
}

TEST_CASE("a GGUF file has its folder's template for tools, named tokens and assumed top-k") {
  GgufCopy file("llama");
  CHECK(file.load().defaults.top_k == 0);
  file.keys["general.sampling.temp"] = 0.6;
  file.keys["tokenizer.chat_template"] = "plain";
  file.keys["tokenizer.chat_template.tool_use"] = "{{ tools[0].name }}{{ sep_token }}";
  file.keys["tokenizer.ggml.seperator_token_id"] = 2;
  const Model model = file.load();
  CHECK(model.defaults.top_k == 50);
  const PromptSpec spec{.content = "Hi", .tools = parse_objects(parse_json(R"([{"name": "search"}])"))};
  CHECK(model.prompts.build(spec).ids == model.tokenizer.encode("search<|im_end|>"));
}

TEST_CASE("what a GGUF file has that we do not implement is refused by name") {
  const auto [changes, message] = GENERATE(table<std::string, std::string>({
      {R"({"general.architecture": "falcon"})", "gpt2, gptneox, llama, qwen2, qwen3"},
      {R"({"general.architecture": "nomic-bert"})", "does not implement"},
      {R"({"general.type": "adapter"})", "not a whole model"},
      {R"({"llama.expert_count": 8})", "llama.expert_count is 8"},
      {R"({"llama.pooling_type": 3})", "llama.pooling_type"},
      {R"({"llama.attention.causal": false})", "llama.attention.causal"},
      {R"({"llama.attention.value_length": 6})", "llama.attention.value_length"},
      {R"({"llama.rope.dimension_count": 6})", "llama.rope.dimension_count"},
      {R"({"llama.rope.scaling.type": "longrope"})", "longrope"},
      {R"({"llama.block_count": null})", "llama.block_count is missing"},
      {R"({"llama.block_count": -1})", "llama.block_count is -1"},
      {R"({"llama.block_count": 2})", "more layers"},
      {R"({"llama.attention.head_count_kv": [2, 2, 1]})", "llama.attention.head_count_kv"},
      {R"({"llama.feed_forward_length": 98})", "blk.0.ffn_up.weight is [99, 72]"},
      {R"({"tokenizer.ggml.pre": "tekken"})", "tekken"},
  }));
  GgufCopy file("llama");
  file.keys.merge_patch(parse_json(changes));
  CHECK_THROWS_WITH(file.load(), mentions(message) && mentions("no extension: "));
}

TEST_CASE("any number in a GGUF header gives a model that runs, or an Error") {
  GgufCopy file(GENERATE("gpt2", "gpt_neox", "qwen2", "gemma3", "qwen3_5", "lfm2"));
  const Json original = file.keys;
  for (const auto& [key, value] : original.items()) {
    if (!value.is_number()) continue;
    for (const int number : {-1, 0, 1, INT32_MAX}) {
      CAPTURE(key, number);
      file.keys[key] = number;
      CHECK_NOTHROW(run_unless_refused(file.path()));
    }
    file.keys[key] = value;
  }
}
