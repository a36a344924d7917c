// tests/reference/test_adapters.py compares adapters with PEFT. Here the right weights are merged slowly.
#include "adapter_folder.h"
#include "recorded.h"
#include "support/catch.h"
#include "support/environment.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const std::string up_proj = "model.layers.1.mlp.up_proj";  // [99, 72]

// weight += scale * B A, in a model's own file.
void merge_slowly(const ModelCopy& model, const std::string& name, const AdapterFolder& adapter,
                  const std::string& module, double scale, bool inputs_first) {
  const Values &a = adapter.values(module + ".lora_A.weight"), &b = adapter.values(module + ".lora_B.weight");
  Values weights;
  rewrite(model / "model.safetensors", [&](Safetensors& file) {
    Tensor& tensor = file.tensors.at(name);
    const size_t inputs = tensor.shape[inputs_first ? 0 : 1], outputs = tensor.shape[inputs_first ? 1 : 0];
    const size_t rank = a.size() / inputs;
    weights.resize(inputs * outputs);
    widen(tensor.type, tensor.bytes, weights);
    for (size_t i = 0; i < inputs; ++i) {
      for (size_t o = 0; o < outputs; ++o) {
        double sum = 0;
        for (size_t k = 0; k < rank; ++k) sum += double{b[o * rank + k]} * a[k * inputs + i];
        weights[inputs_first ? i * outputs + o : o * inputs + i] += static_cast<float>(scale * sum);
      }
    }
    tensor = {DType::f32, tensor.shape, std::as_bytes(std::span(weights))};
  });
}

double difference(const Model& a, const Model& b) {
  const Tokens tokens{5, 80, 17, 250, 3, 111};
  return largest_difference(logits(a.weights, tokens), logits(b.weights, tokens));
}

struct UpAdapter : AdapterFolder {
  UpAdapter() : AdapterFolder("llama") { add_lora(up_proj, 72, 99); }
};

}  // namespace

TEST_CASE("an adapter adds its scale times B A") {
  const auto [changes, scale] = GENERATE(table<std::string, double>(
      {{"{}", 6.0 / 4},
       {R"({"use_rslora": true})", 6.0 / 2},
       {R"({"target_modules": ["q_proj", "1.mlp.up_proj"]})", 6.0 / 4},
       {R"({"r": 9, "rank_pattern": {"p_proj": 1, "1.mlp.up_.*": 4, "up_proj": 2}})", 6.0 / 4},
       {R"({"alpha_pattern": {"^layers.1.mlp.up_proj": 1, "^model.*": 0.5}})", 0.5 / 4}}));
  CAPTURE(changes);
  const UpAdapter adapter;
  adapter.patch(changes);
  const ModelCopy merged("llama");
  CHECK(difference(adapter.load(), merged.load()) > 0.01);
  merge_slowly(merged, up_proj + ".weight", adapter, up_proj, scale, false);
  CHECK(difference(adapter.load(), merged.load()) < logit_tolerance);
}

TEST_CASE("GPT-2's matrices are updated the way that they are stored, whatever fan_in_fan_out says") {
  const std::string square = "transformer.h.0.attn.c_proj";
  AdapterFolder adapter("gpt2");
  adapter.add_lora(square, 48, 48);
  adapter.patch(GENERATE(R"({"fan_in_fan_out": true})", R"({"fan_in_fan_out": false})"));
  const ModelCopy merged("gpt2");
  merge_slowly(merged, square + ".weight", adapter, square, 1.5, true);
  CHECK(difference(adapter.load(), merged.load()) < logit_tolerance);
}

TEST_CASE("an adapter merges to the same bytes on any target and thread count") {
  AdapterFolder adapter("gpt2");
  adapter.patch(R"({"use_dora": true})");
  for (const auto& [module, outputs] :
       {std::pair<std::string, size_t>{"transformer.h.1.mlp.c_fc", 67}, {"lm_head", 307}}) {
    adapter.add_lora(module, 48, outputs);
    adapter.add(module + ".lora_magnitude_vector", {outputs});
  }
  const uint64_t expected = content_hash(adapter.load());
  for (const Kernels* kernels : usable_kernels())
    CHECK(content_hash(load_model(adapter.path(), {.compute = {3, kernels}})) == expected);
}

TEST_CASE("an adapter gives one model, named by itself, given with its base, or lying beside the weights") {
  const UpAdapter adapter;
  const uint64_t expected = content_hash(adapter.load());
  CHECK(expected != content_hash(load_model(fixture("llama"))));

  adapter.patch(R"({"base_model_name_or_path": "/content/elsewhere"})");
  CHECK_THROWS_WITH(adapter.load(), mentions("/content/elsewhere") && mentions("`model` BASE `adapter`"));
  const Model given = load_model(fixture("llama"), {.adapter = adapter.path()});
  CHECK(content_hash(given) == expected);
  CHECK(given.files == find_model(fixture("llama"), {.adapter = adapter.path()}).files);

  const ModelCopy beside("llama");
  std::filesystem::copy(adapter.path(), beside.path());
  CHECK(content_hash(beside.load()) == expected);
  CHECK(content_hash(load_model(beside.path(), {.adapter = beside / "."})) == expected);
  CHECK_THROWS_WITH(load_model(beside.path(), {.adapter = adapter.path()}), mentions("an adapter already"));
}

TEST_CASE("an adapter's chat template and added tokens take the place of its base's") {
  const UpAdapter adapter;
  const auto prompt = [&] { return adapter.load().prompts.build({"a"}).ids; };
  const Model base = load_model(fixture("llama"));
  const TokenId a = *base.tokenizer.find("a");
  CHECK(prompt() == base.prompts.build({"a"}).ids);
  adapter.write("tokenizer_config.json", R"({"chat_template": "<ask>{{ messages[0].content }}",
                                             "added_tokens_decoder": {"301": {"content": "<ask>"}}})");
  CHECK(prompt() == Tokens{301, a});
  std::filesystem::remove(adapter / "tokenizer_config.json");
  adapter.write("chat_template.jinja", "{{ messages[0].content + eos_token }}");
  CHECK(prompt() == Tokens{a, 2});
}

TEST_CASE("a checkpoint without a tokenizer takes another folder's") {
  const ModelCopy folder("llama");
  for (const char* file : {"tokenizer.json", "tokenizer_config.json"}) std::filesystem::remove(folder / file);
  CHECK_THROWS_WITH(folder.load(), mentions("`tokenizer`"));
  CHECK(content_hash(load_model(folder.path(), {.tokenizer = fixture("llama")})) ==
        content_hash(load_model(fixture("llama"))));
}

TEST_CASE("other kinds of adapter, and those that changed their base, are refused by name") {
  const auto [changes, words] = GENERATE(table<std::string, std::string>(
      {{R"({"peft_type": "IA3"})", "IA3"},
       {R"({"init_lora_weights": "pissa_niter_4"})", "pissa_niter_4"},
       {R"({"init_lora_weights": "olora"})", "olora"},
       {R"({"alora_invocation_tokens": [1]})", "alora_invocation_tokens"},
       {R"({"layer_replication": [[0, 2]]})", "layer_replication"},
       {R"({"use_next_years_kind": true})", "use_next_years_kind"},
       {R"({"use_dora": true})", "no lora_magnitude_vector"},
       {R"({"r": 5})", "[5, 72]"},
       {R"({"target_modules": ["q_proj", "p_proj"]})", "up_proj, which target_modules"},
       {R"({"r": 5000})", "4,096"},
       {R"({"rank_pattern": {"(": 4}})", "rank_pattern"}}));
  const UpAdapter adapter;
  adapter.patch(changes);
  CHECK_THROWS_WITH(adapter.load(), mentions(words));
}

TEST_CASE("every tensor of an adapter is used or refused") {
  const auto [name, words] = GENERATE(table<std::string, std::string>(
      {{"model.layers.9.mlp.up_proj.lora_A.weight", "model.layers.9.mlp.up_proj, which the base lacks"},
       {"model.layers.0.mlp.up_proj.lora_A.weight", "has no lora_B"},
       {"model.norm.lora_A.weight", "not a matrix"},
       {up_proj + ".lora_E", "lora_E has no place"},
       {up_proj + ".base_layer.bias", "up_proj.bias has no place"},
       {up_proj + ".lora_A.other.weight", "lora_A.other.weight has no place"},
       {"model.embed_tokens.token_adapter.trainable_tokens_delta", "trainable_token_indices"}}));
  UpAdapter adapter;
  adapter.add(name, {4, 72});
  CHECK_THROWS_WITH(adapter.load(), mentions(words));
}

TEST_CASE("an adapter on a model's file says what to do") {
  const UpAdapter adapter;
  CHECK_THROWS_WITH(load_model(fixture("encodings.gguf"), {.adapter = adapter.path()}),
                    mentions("attn-run convert"));
  CHECK_THROWS_WITH(load_model(fixture("llama"), {.adapter = adapter / "adapter_model.safetensors"}),
                    mentions("Give the folder"));
  std::filesystem::rename(adapter / "adapter_model.safetensors", adapter / "adapter_model.bin");
  CHECK_THROWS_WITH(adapter.load(), mentions("pickle"));
}

TEST_CASE("an adapter on the Hub finds its base, however the machine that trained it named that") {
  const UpAdapter adapter;
  const uint64_t expected = content_hash(adapter.load());
  adapter.patch(GENERATE(
      R"({"base_model_name_or_path": "openai-community/gpt2"})", R"({"base_model_name_or_path": "gpt2"})",
      R"({"base_model_name_or_path": "/far/away/models--openai-community--gpt2/snapshots/0/"})"));
  const TempFolder cache;
  const std::string commit(40, 'a');
  const auto publish = [&](const std::string& repo, const std::filesystem::path& files) {
    cache.write(repo + "/refs/main", commit);
    std::filesystem::create_directories(cache / repo / "snapshots" / commit);
    std::filesystem::copy(files, cache / repo / "snapshots" / commit);
    for (const char* file :
         {"chat_template.jinja", "tokenizer.json", "tokenizer_config.json", "adapter_config.json"}) {
      if (!exists(files / file)) cache.write(repo + "/.no_exist/" + commit + "/" + file, "");
    }
  };
  publish("models--openai-community--gpt2", fixture("llama"));
  publish("models--org--lora", adapter.path());
  Environment environment;
  environment.set("HF_HUB_CACHE", cache.path());
  environment.set("HF_HUB_OFFLINE", "1");
  CHECK(content_hash(load_model("org/lora")) == expected);
  CHECK(content_hash(load_model(fixture("llama"), {.adapter = "org/lora"})) == expected);
}
