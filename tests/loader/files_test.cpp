// Folders and m.bin as people really have them: varied, incomplete, mismatched or damaged.
#include <functional>

#include "attn_run/base/input_file.h"
#include "model_copy.h"
#include "recorded.h"
#include "support/catch.h"
#include "support/environment.h"

using namespace attn_run;
using namespace attn_run::test;
namespace fs = std::filesystem;

namespace {

void change_tensors(const ModelCopy& folder, const std::function<void(Tensors&)>& change) {
  rewrite(folder / "model.safetensors", [&](Safetensors& file) { change(file.tensors); });
}

fs::path converted(const TempFolder& folder, std::string_view name) {
  OutputFile out(folder / "m.bin");
  save_model(load_model(fixture(name)), out);
  out.commit();
  return folder / "m.bin";
}

uint64_t hash_of(std::string_view name) { return content_hash(load_model(fixture(name))); }

// Calls `visit` with each number in `json` changed to each of some extremes.
void with_each_number_changed(const Json& json, const std::function<void(const Json&)>& visit) {
  const Json flat = json.flatten();
  for (const auto& [place, value] : flat.items()) {
    if (!value.is_number()) continue;
    for (const char* number : {"-1", "0", "1", "1099511627776", "1e300"}) {
      CAPTURE(place, number);
      Json changed = json;
      changed[Json::json_pointer(place)] = parse_json(number);
      visit(changed);
    }
  }
}

}  // namespace

TEST_CASE("a tied head may be stored once under either name, or twice") {
  const ModelCopy folder("llama");
  change_tensors(folder,
                 [](Tensors& tensors) { tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]; });
  CHECK(content_hash(folder.load()) == hash_of("llama"));
  change_tensors(folder, [](Tensors& tensors) { tensors.erase("model.embed_tokens.weight"); });
  CHECK(content_hash(folder.load()) == hash_of("llama"));
}

TEST_CASE("GPT-2 loads without its prefix, and with its old mask buffers") {
  const ModelCopy folder("gpt2");
  change_tensors(folder, [](Tensors& tensors) {
    for (const auto& [name, tensor] : std::exchange(tensors, {}))
      tensors[name.substr(name.find('.') + 1)] = tensor;
    tensors["h.0.attn.bias"] = {DType::u8, {1, 1, 2, 2}, tensors["ln_f.bias"].bytes.first(4)};
  });
  CHECK(content_hash(folder.load()) == hash_of("gpt2"));
}

TEST_CASE("weights at odd addresses, and files saved on Windows, give the same model") {
  const ModelCopy folder("llama");
  std::string weights = read_bytes(folder / "model.safetensors");
  uint64_t header = 0;
  std::memcpy(&header, weights.data(), sizeof header);
  weights.insert(sizeof header + header++, " ");
  std::memcpy(weights.data(), &header, sizeof header);
  folder.write("model.safetensors", weights);
  for (const char* file : {"config.json", "tokenizer.json", "tokenizer_config.json"})
    folder.write(file, "\xEF\xBB\xBF" + read_bytes(folder / file) + "\r\n");
  CHECK(content_hash(folder.load()) == hash_of("llama"));
}

TEST_CASE("a tokenizer may have more ids than the model, until a prompt uses one") {
  const ModelCopy folder("llama");
  Json tokenizer = read_json(folder / "tokenizer.json");
  Json token = tokenizer["added_tokens"][0];
  for (size_t id = tokenizer["model"]["vocab"].size(); id < 400; ++id) {
    token.update({{"id", id}, {"content", fmt::format("<extra{}>", id)}});
    tokenizer["added_tokens"].push_back(token);
  }
  folder.write("tokenizer.json", tokenizer.dump());
  const Model model = folder.load();
  CHECK(model.prompts.build({"Hi"}).ids == load_model(fixture("llama")).prompts.build({"Hi"}).ids);
  CHECK_THROWS_WITH(model.prompts.build({.content = "<extra399>", .raw = true}), mentions("399"));
}

TEST_CASE("defaults come from generation_config.json") {
  const ModelCopy folder("llama");
  CHECK(folder.load().defaults.end_tokens == Tokens{2, 0});
  folder.patch("generation_config.json", R"({"temperature": 0.7, "top_k": 20, "eos_token_id": [5, 9999]})");
  CHECK(folder.load().defaults.temperature == 0);
  folder.patch("generation_config.json", R"({"do_sample": true})");
  const GenerationDefaults defaults = folder.load().defaults;
  CHECK(defaults.temperature == 0.7);
  CHECK(defaults.top_k == 20);
  CHECK(defaults.end_tokens == Tokens{5, 2});  // A chat's turn still ends at the tokenizer's end token.
}

TEST_CASE("a chat template is found in each of its places") {
  const ModelCopy folder("llama");
  folder.patch("tokenizer_config.json", R"({"bos_token": {"content": "<|im_start|>"}, "chat_template":
      [{"name": "tools", "template": "a"}, {"name": "default", "template": "{{ bos_token }}"}]})");
  CHECK(folder.load().prompts.build({"text"}).ids == Tokens{1});
  folder.write("chat_template.jinja", "{{ eos_token }}");
  CHECK(folder.load().prompts.build({"text"}).ids == Tokens{2});
}

TEST_CASE("a config that we cannot run, or that does not fit the weights, is refused with the cause") {
  const auto [name, changes, message] = GENERATE(table<std::string, std::string, std::string>({
      {"llama", R"({"model_type": "falcon"})", "gpt2, gpt_neo, gpt_neox, llama, mistral, qwen2, qwen3"},
      {"granite4", R"({"layer_types": ["mamba", "attention"]})", "layer_types"},
      {"granite4", R"({"num_local_experts": 4})", "num_local_experts"},
      {"gpt_neo", R"({"attention_types": [[["global", "local"], 1000000000000]]})", "attention_types"},
      {"phi3", R"({"rope_parameters": {"long_factor": [2]}})", "long_factor has 1 entries"},
      {"llama", R"({"model_type": "electra"})", "does not implement"},
      {"llama", R"({"model_type": "t5"})", "no tensor decoder.embed_tokens"},
      {"llama", R"({"rope_scaling": {"type": "dynamic", "factor": 2}})", "rope_scaling.type is \"dynamic\""},
      {"llama", R"({"hidden_act": "relu2"})", "hidden_act is \"relu2\""},
      {"llama", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
      {"llama", R"({"hidden_size": "72"})", "hidden_size is \"72\", but must be a whole number"},
      {"llama", R"({"hidden_size": null})", "hidden_size is missing"},
      {"llama", R"({"num_key_value_heads": 4})", "cannot share"},
      {"llama", R"({"num_key_value_heads": 3})", "k_proj.weight is [24, 72], but the config needs [36, 72]"},
      {"llama", R"({"num_hidden_layers": 2})", "more layers"},
      {"llama", R"({"num_hidden_layers": 4})", "no tensor layers.3."},
      {"llama", R"({"tie_word_embeddings": false})", "no tensor lm_head.weight"},
      {"qwen3", R"({"model_type": "llama"})", "k_norm.weight has no place"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "scale_attn_by_inverse_layer_idx"},
      {"gemma3", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"},
  }));
  const ModelCopy folder(name);
  folder.patch("config.json", changes);
  CHECK_THROWS_WITH(folder.load(), mentions(message) && mentions(folder.path()));
}

TEST_CASE("a folder that lacks something says what to do") {
  const ModelCopy folder("llama3");
  const std::string shard = "model-00002-of-00003.safetensors";
  SECTION("only a pickle") {
    fs::rename(folder / "model.safetensors.index.json", folder / "pytorch_model.bin");
    fs::remove(folder / "tokenizer.json");
    CHECK_THROWS_WITH(folder.load(), mentions("save_pretrained(FOLDER)"));
  }
  SECTION("no config") {
    fs::remove(folder / "config.json");
    CHECK_THROWS_WITH(folder.load(), mentions("no config.json") && mentions("org/name:file.gguf"));
  }
  SECTION("a missing shard") {
    fs::remove(folder / shard);
    CHECK_THROWS_WITH(folder.load(), mentions("has no " + shard));
  }
  SECTION("a shard outside the folder") {
    folder.patch("model.safetensors.index.json", R"({"weight_map": {"x": "../other.safetensors"}})");
    CHECK_THROWS_WITH(folder.load(), mentions("not a file in this folder"));
  }
  SECTION("a shard that is cut short") {
    fs::resize_file(folder / shard, fs::file_size(folder / shard) - 1);
    CHECK_THROWS_WITH(folder.load(), mentions(shard) && mentions("cut short"));
  }
  SECTION("Git LFS pointers") {
    const std::string file = GENERATE("model-00001-of-00003.safetensors", "tokenizer.json");
    folder.write(file, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n");
    CHECK_THROWS_WITH(folder.load(), mentions(file) && mentions("git lfs pull"));
  }
  SECTION("the weights in place of their folder") {
    CHECK_THROWS_WITH(load_model(folder / shard), mentions("Give the folder"));
  }
}

TEST_CASE("a name that is no model says what to give") {
  Environment environment;
  environment.set("HF_HUB_OFFLINE", "1");
  CHECK_THROWS_WITH(load_model("llama3.2:1b"), mentions("Ollama"));
  CHECK_THROWS_WITH(load_model("org/name:Q4_K_M"), mentions("org/name:file.gguf"));
  CHECK_THROWS_WITH(load_model("hf.co/org/name:Q4_K_M"), mentions("just the Hub id"));
  CHECK_THROWS_WITH(load_model("gpt2"), mentions("openai-community/gpt2"));
  CHECK_THROWS_WITH(load_model("missing/m.bin"), mentions("no model at 'missing/m.bin'"));
}

TEST_CASE("a Hub id finds its folder, or its one file, in the cache") {
  const TempFolder cache;
  const std::string commit(40, 'a');
  cache.write("models--org--name/refs/main", commit);
  const fs::path snapshot = cache / "models--org--name/snapshots" / commit;
  fs::create_directories(snapshot);
  fs::copy(fixture("llama3"), snapshot);
  fs::rename(converted(cache, "gpt2"), snapshot / "m.bin");
  Environment environment;
  environment.set("HF_HUB_CACHE", cache.path());
  cache.write("models--org--name/.no_exist/" + commit + "/chat_template.jinja", "");
  environment.set("HF_HUB_OFFLINE", "1");
  CHECK(content_hash(load_model("org/name")) == hash_of("llama3"));
  CHECK(content_hash(load_model("org/name@main:m.bin")) == hash_of("gpt2"));
}

TEST_CASE("a damaged m.bin is refused") {
  const TempFolder folder;
  const fs::path path = converted(folder, "llama");
  SECTION("cut short anywhere") {
    for (size_t size = fs::file_size(path) - 1; size > 0; size /= 2) {
      fs::resize_file(path, size);
      CHECK_THROWS_WITH(load_model(path), mentions("m.bin"));
    }
  }
  SECTION("of another version") {
    rewrite(path, [](Safetensors& file) { file.metadata["version"] = "99"; });
    CHECK_THROWS_WITH(load_model(path), mentions("version 99"));
  }
  SECTION("without a tensor") {
    rewrite(path, [](Safetensors& file) { file.tensors.erase("layers.1.up.bias"); });
    CHECK_THROWS_WITH(load_model(path), mentions("damaged"));
    CHECK_THROWS_WITH(load_model(path, {.verify = false}), mentions("layers.1.up.bias is missing"));
  }
  SECTION("with tensors out of line") {
    rewrite(path, [](Safetensors& file) {
      file.tensors["a"] = {DType::u8, {1}, file.file.bytes().first(1)};
    });
    CHECK_THROWS_WITH(load_model(path, {.verify = false}), mentions("not aligned"));
  }
}

TEST_CASE("any number in a config gives a model that runs, or an Error") {
  const ModelCopy folder(GENERATE("gpt2", "gpt_neox", "llama3", "qwen2", "gemma3", "original"));
  with_each_number_changed(read_json(folder / "config.json"), [&](const Json& changed) {
    folder.write("config.json", changed.dump());
    CHECK_NOTHROW(run_unless_refused(folder.path()));
  });
}

TEST_CASE("any number in the header of m.bin gives a model that runs, or an Error") {
  const TempFolder folder;
  const fs::path path = converted(folder, GENERATE("gpt2", "llama"));
  with_each_number_changed(parse_json(open_safetensors(path).metadata["model"]), [&](const Json& changed) {
    rewrite(path, [&](Safetensors& file) { file.metadata["model"] = changed.dump(); });
    CHECK_NOTHROW(run_unless_refused(path));
  });
}
