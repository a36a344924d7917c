#include <numbers>
#include <random>

#include "attn_run/base/error.h"
#include "gguf_writer.h"
#include "model_copy.h"
#include "recorded.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// A fixture as GGUF describes it.
struct Twin {
  std::string architecture;
  size_t head_size;
  std::string keys;                   // after the architecture's name
  std::string config_changes = "{}";  // for settings that GGUF cannot hold
};

const std::map<std::string, Twin> twins{
    {"gpt2",
     {"gpt2", 24,
      R"({"block_count": 2, "embedding_length": 48, "attention.head_count": 2, "feed_forward_length": 192,
          "attention.layer_norm_epsilon": 1e-4})"}},
    {"gpt_neox",
     {"gptneox", 24,
      R"({"block_count": 2, "embedding_length": 72, "attention.head_count": 3, "feed_forward_length": 131,
          "attention.layer_norm_epsilon": 1e-4, "rope.dimension_count": 12, "use_parallel_residual": true})",
      R"({"rotary_emb_base": 10000})"}},
    {"llama",
     {"llama", 12,
      R"({"block_count": 3, "embedding_length": 72, "attention.head_count": 6, "feed_forward_length": 99,
          "attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-4, "rope.freq_base": 1e5,
          "rope.dimension_count": 12})"}},
    {"llama3",
     {"llama", 24,
      R"({"block_count": 2, "embedding_length": 72, "attention.head_count": 4, "feed_forward_length": 85,
          "attention.head_count_kv": 2, "attention.key_length": 24, "rope.freq_base": 5e5})"}},
    {"qwen2",
     {"qwen2", 10,
      R"({"block_count": 3, "embedding_length": 70, "attention.head_count": 7, "feed_forward_length": 101,
          "attention.head_count_kv": 1, "rope.freq_base": 1e3, "rope.scaling.type": "yarn",
          "rope.scaling.factor": 16.0, "rope.scaling.original_context_length": 32})",
      R"({"use_sliding_window": false})"}},
    {"qwen3",
     {"qwen3", 80,
      R"({"block_count": 2, "embedding_length": 56, "attention.head_count": 4, "feed_forward_length": 75,
          "attention.head_count_kv": 2, "attention.key_length": 80, "rope.freq_base": 1e6,
          "rope.scaling.type": "linear", "rope.scaling.factor": 2.5})"}},
    {"gemma3",
     {"gemma3", 24,
      R"({"block_count": 3, "embedding_length": 72, "attention.head_count": 4, "feed_forward_length": 77,
          "attention.head_count_kv": 1, "attention.key_length": 24, "attention.sliding_window": 12,
          "attention.sliding_window_pattern": [true, false, true], "final_logit_softcapping": 15.0,
          "rope.freq_base": 2e5, "rope.freq_base_swa": 500.0, "rope.scaling.type": "linear",
          "rope.scaling.factor": 4.0})",
      R"({"query_pre_attn_scalar": 24})"}},
};

struct GgufCopy {
  explicit GgufCopy(const std::string& name) : keys(gguf_tokenizer_keys(name)) {
    const Twin& twin = twins.at(name);
    keys["general.architecture"] = twin.architecture;
    keys[twin.architecture + ".context_length"] = 512;
    const Json own_keys = parse_json(twin.keys);
    for (const auto& [key, value] : own_keys.items()) keys[twin.architecture + "." + key] = value;
    tensors = gguf_tensors(name, twin.architecture, twin.head_size);
    if (name == "llama3") {
      // Only the first pair is fast enough to be blended.
      const float kept = (16 / (2 * std::numbers::pi_v<float>)-1) / 3;
      std::vector<float> divisors(12, 8);
      divisors[0] = 1 / (kept + (1 - kept) / 8);
      tensors["rope_freqs.weight"] = f32_entry({12}, divisors);
    }
  }

  std::string path() const { return folder.write("no extension", gguf_bytes(keys, tensors)); }
  Model load() const { return load_model(path()); }

  Json keys;
  GgufEntries tensors;
  TempFolder folder;
};

}  // namespace

TEST_CASE("a GGUF file gives the logits of the folder that it was made from") {
  for (const auto& [name, twin] : twins) {
    CAPTURE(name);
    const ModelCopy folder(name);
    folder.patch("config.json", twin.config_changes);
    const Tokens tokens = Recorded(name).tokens;
    const double difference = largest_difference(logits(GgufCopy(name).load().weights, tokens),
                                                 logits(folder.load().weights, tokens));
    CHECK(difference <= (name == "llama3" ? logit_tolerance : 0));
  }
}

TEST_CASE("quantized GGUF weights run exactly as their decoded values") {
  GgufCopy quantized("llama3");
  GgufCopy decoded("llama3");
  std::mt19937 random(1);
  std::vector<float> values(72 * 96);
  std::string blocks;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % 32 == 0) blocks += std::string("\x00\x18", 2);  // 1 / 512 as f16
    blocks += static_cast<char>(random());
    values[i] = static_cast<float>(static_cast<int8_t>(blocks.back())) / 512;
  }
  constexpr uint32_t q8_0 = 8;
  quantized.tensors["blk.1.attn_output.weight"] = {q8_0, {72, 96}, blocks};
  decoded.tensors["blk.1.attn_output.weight"] = f32_entry({72, 96}, values);
  CHECK(content_hash(quantized.load()) == content_hash(decoded.load()));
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
  CHECK(model.files == std::vector<std::filesystem::path>{model.name});

  file.tensors.clear();
  CHECK(load_model_text(file.path()).prompts.build(question).ids == folder.prompts.build(question).ids);
  CHECK_THROWS_WITH(file.load(), mentions("token_embd.weight is missing"));
}

TEST_CASE("what a GGUF file has that we do not implement is refused by name") {
  const auto [changes, message] = GENERATE(table<std::string, std::string>({
      {R"({"general.architecture": "phi3"})", "gpt2, gptneox, llama, qwen2, qwen3, gemma3"},
      {R"({"general.architecture": "nomic-bert"})", "decoder-only"},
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
  GgufCopy file(GENERATE("gpt2", "gpt_neox", "qwen2", "gemma3"));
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
