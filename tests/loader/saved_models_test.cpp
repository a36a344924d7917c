// Models as training tools save them and people edit them. The right values are transformers', which
// tests/reference/test_model_files.py asks directly.
#include <utility>

#include "attn_run/base/input_file.h"
#include "model_copy.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

uint64_t hash_with_config(std::string_view name, std::string_view changes) {
  const ModelCopy folder(name);
  folder.patch("config.json", changes);
  return content_hash(folder.load());
}

void rename_tensors(const ModelCopy& folder, const std::function<std::string(std::string)>& rename) {
  rewrite(folder / "model.safetensors", [&](Safetensors& file) {
    for (const auto& [name, tensor] : std::exchange(file.tensors, {})) file.tensors[rename(name)] = tensor;
  });
}

Tokens raw_ids(const ModelCopy& folder, std::string_view text) {
  return folder.load().tokenizer.encode(text);
}

std::string rendered(const ModelCopy& folder, std::string_view chat_template) {
  folder.write("chat_template.jinja", chat_template);
  const Model model = folder.load();
  return model.tokenizer.decode(model.prompts.build({"Hi"}).ids);
}

}  // namespace

TEST_CASE("the wrappers of training leave the same model") {
  const ModelCopy folder("gpt_neox");
  const uint64_t expected = content_hash(folder.load());
  SECTION("around the whole") {
    const std::string prefix = GENERATE("_orig_mod.", "module.", "module._orig_mod.", "_orig_mod._orig_mod.");
    rename_tensors(folder, [&](const std::string& name) { return prefix + name; });
  }
  SECTION("around a layer") {
    rename_tensors(folder, [](std::string name) {
      const std::string_view layer = "gpt_neox.layers.1.";
      return name.starts_with(layer) ? name.insert(layer.size(), "_checkpoint_wrapped_module._orig_mod.")
                                     : name;
    });
  }
  CHECK(content_hash(folder.load()) == expected);
}

TEST_CASE("a tensor that is stored both wrapped and plain is refused") {
  const ModelCopy folder("llama");
  rewrite(folder / "model.safetensors", [](Safetensors& file) {
    file.tensors["module.model.norm.weight"] = file.tensors.at("model.layers.0.input_layernorm.weight");
  });
  CHECK_THROWS_WITH(folder.load(), mentions("model.norm.weight and module.model.norm.weight"));
}

TEST_CASE("config.json may name the file of weights") {
  const ModelCopy folder("llama");
  const uint64_t expected = content_hash(folder.load());
  std::filesystem::copy(folder / "model.safetensors", folder / "tuned.safetensors");
  folder.plant("model.norm.weight", 7);
  folder.patch("config.json", R"({"transformers_weights": "tuned.safetensors"})");
  CHECK(content_hash(folder.load()) == expected);
}

TEST_CASE("each spelling of a setting means what it does to transformers") {
  const auto [name, spelling, meaning] = GENERATE(table<std::string, std::string, std::string>({
      {"qwen2", R"({"original_max_position_embeddings": 128})",
       R"({"rope_scaling": {"original_max_position_embeddings": 128}})"},
      {"qwen2", R"({"rope_scaling": {"beta_fast": 0}})", "{}"},
      {"llama", R"({"rope_scaling": {}, "rope_parameters": {"rope_theta": 50}})", R"({"rope_theta": 50})"},
      {"gemma3", R"({"rope_scaling": {"factor": 2}})",
       R"({"rope_parameters": {"full_attention": {"factor": 2}}})"},
      {"gpt2", R"({"num_attention_heads": 4})", R"({"n_head": 4})"},
      {"gpt2", R"({"n_embd": null, "hidden_size": 48, "n_layer": null, "num_hidden_layers": 2})", "{}"},
      {"gpt_neox", R"({"rotary_emb_base": null, "rope_theta": 50})", R"({"rotary_emb_base": 10000})"},
      {"llama", R"({"is_causal": true, "do_sample": true})", "{}"},
      {"original", R"({"dropout": 0.1, "batch_first": true})", "{}"},
  }));
  CAPTURE(spelling);
  CHECK(hash_with_config(name, spelling) == hash_with_config(name, meaning));
}

TEST_CASE("a setting that would make another model is refused by name") {
  const auto [name, file, changes,
              message] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"llama", "config.json", R"({"is_causal": false})", "is_causal is false"},
      {"qwen2", "config.json", R"({"per_layer_config": {"1": {"sliding_window": 4}}})", "per_layer_config"},
      {"llama", "config.json", R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})",
       "full_attention"},
      {"gpt_neox", "config.json", R"({"attention_bias": false})", "attention_bias is off"},
      {"qwen2", "config.json", R"({"model_type": "llama"})", "attention_bias is off"},
      {"qwen2", "config.json", R"({"model_type": "mistral"})", "k_proj.bias has no place"},
      {"original", "config.json", R"({"normfirst": true})", "\"normfirst\" is unknown"},
      {"llama", "tokenizer_config.json", R"({"split_special_tokens": true})", "split_special_tokens"},
      {"llama", "tokenizer_config.json", R"({"added_tokens_decoder": {"1": {"content": "<new>"}}})",
       "id 1 is not \"<new>\""},
      {"llama", "tokenizer_config.json", R"({"added_tokens_decoder": {"one": {"content": "<new>"}}})",
       "must be ids"},
  }));
  const ModelCopy folder(name);
  folder.patch(file, changes);
  CHECK_THROWS_WITH(folder.load(), mentions(message));
}

TEST_CASE("a model that samples keeps the best 50 tokens, unless it says otherwise") {
  const auto [config, top_k] =
      GENERATE(table<std::string, size_t>({{R"({"do_sample": true})", 50},
                                           {R"({"do_sample": true, "top_k": null})", 50},
                                           {R"({"do_sample": true, "top_k": 0})", 0},
                                           {R"({"do_sample": true, "top_k": -1})", 0},
                                           {R"({"do_sample": false})", 0}}));
  const ModelCopy folder("llama");
  folder.write("generation_config.json", config);
  CHECK(folder.load().defaults.top_k == top_k);
}

TEST_CASE("config.json gives the generation settings only if there is no generation_config.json") {
  const ModelCopy folder("llama");
  folder.patch("config.json", R"({"do_sample": true, "temperature": 0.5, "repetition_penalty": 1.2})");
  CHECK(folder.load().defaults.temperature == 0);
  std::filesystem::remove(folder / "generation_config.json");
  CHECK(folder.load().defaults.temperature == 0.5);
  CHECK(folder.load().defaults.repetition_penalty == 1.2);
}

// The vocabulary ends at 300. Ids 0 to 2 are <|endoftext|>, <|im_start|> and <|im_end|>.
TEST_CASE("tokens that only the files beside tokenizer.json have are whole tokens") {
  const ModelCopy folder("llama");
  SECTION("added_tokens_decoder") {
    folder.patch("tokenizer_config.json",
                 R"({"added_tokens_decoder": {"302": {"content": "<b>"}, "301": {"content": "<a>"}}})");
  }
  SECTION("added_tokens.json") { folder.write("added_tokens.json", R"({"<b>": 302, "<a>": 301})"); }
  SECTION("roles") { folder.patch("tokenizer_config.json", R"({"pad_token": "<b>", "sep_token": "<a>"})"); }
  SECTION("special_tokens_map.json") {
    folder.write("special_tokens_map.json", R"({"additional_special_tokens": ["<a>", {"content": "<b>"}]})");
  }
  CHECK(raw_ids(folder, "<a><b>") == Tokens{301, 302});
}

TEST_CASE("added_tokens_decoder sets the flags of a token that tokenizer.json has") {
  const ModelCopy folder("llama");
  folder.patch(
      "tokenizer_config.json",
      R"({"added_tokens_decoder": {"2": {"content": "<|im_end|>", "rstrip": true, "special": true}}})");
  CHECK(raw_ids(folder, "<|im_end|>  ") == Tokens{2});
}

TEST_CASE("special_tokens_map.json beats a tokenizer_config.json that has no added_tokens_decoder") {
  const ModelCopy folder("llama");
  folder.write("special_tokens_map.json", R"({"eos_token": "<|im_start|>"})");
  CHECK(rendered(folder, "{{ eos_token }}") == "<|im_start|>");
  folder.patch("tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  CHECK(rendered(folder, "{{ eos_token }}") == "<|im_end|>");
}

TEST_CASE("a template sees every role that the tokenizer has, and no other") {
  const ModelCopy folder("llama");
  folder.patch(
      "tokenizer_config.json",
      R"({"bos_token": null, "sep_token": "<|im_start|>", "extra_special_tokens": {"image_token": "<|im_end|>"}})");
  CHECK(rendered(folder, "{{ sep_token }}{{ image_token }}{{ bos_token }}{{ unk_token }}") ==
        "<|im_start|><|im_end|>");
  folder.patch("tokenizer_config.json", R"({"tokenizer_class": "GPT2TokenizerFast"})");
  CHECK(rendered(folder, "{{ unk_token }}") == "<|endoftext|>");
}

TEST_CASE("a chat with tools takes the template named tool_use") {
  const ModelCopy folder("llama");
  const std::string plain = "\n plain \n";
  const std::string with_tools = "{% macro name(tool) %}{{ tool.name }}{% endmacro %}{{ name(tools[0]) }}";
  SECTION("in a list") {
    const Json templates{{{"name", "tool_use"}, {"template", with_tools}},
                         {{"name", "default"}, {"template", plain}}};
    folder.patch("tokenizer_config.json", Json{{"chat_template", templates}}.dump());
  }
  SECTION("in files") {
    folder.write("chat_template.jinja", plain);
    folder.write("additional_chat_templates/tool_use.jinja", with_tools);
  }
  const Model model = folder.load();
  PromptSpec spec{"Hi"};
  CHECK(model.tokenizer.decode(model.prompts.build(spec).ids) == "\n plain ");
  spec.tools = std::make_shared<Json>(parse_json(R"([{"name": "search"}])"));
  CHECK(model.tokenizer.decode(model.prompts.build(spec).ids) == "search");
}

TEST_CASE("a template for tools changes nothing for other chats, and m.bin keeps it") {
  const ModelCopy folder("llama");
  folder.write("chat_template.jinja", "plain");
  const uint64_t without = content_hash(folder.load());
  folder.write("additional_chat_templates/tool_use.jinja", "{% broken %}");
  const Model model = folder.load();
  CHECK(content_hash(model) == without);
  CHECK(model.tokenizer.decode(model.prompts.build({"Hi"}).ids) == "plain");

  OutputFile out(folder / "m.bin");
  save_model(model, out);
  out.commit();
  CHECK(load_model(folder / "m.bin").prompts.format().tool_template == "{% broken %}");
}

TEST_CASE("add_prefix_space counts for the tokenizer classes that heed it") {
  const ModelCopy folder("llama");
  const Tokens plain = raw_ids(folder, "cat");
  const Tokens spaced = raw_ids(folder, " cat");
  folder.patch("tokenizer_config.json", R"({"add_prefix_space": true})");
  CHECK(raw_ids(folder, "cat") == plain);
  folder.patch("tokenizer_config.json", R"({"tokenizer_class": "GPT2Tokenizer"})");
  CHECK(raw_ids(folder, "cat") == spaced);
}

TEST_CASE("files that only repeat tokenizer.json, or name roles that nothing uses, keep the model's hash") {
  const ModelCopy folder("llama");
  const uint64_t expected = content_hash(folder.load());
  folder.patch("tokenizer_config.json",
               R"({"mask_token": "<|im_start|>", "additional_special_tokens": ["<|im_end|>"],
      "added_tokens_decoder": {"2": {"content": "<|im_end|>", "normalized": false, "special": true}}})");
  folder.patch("generation_config.json", R"({"num_beams": 1, "suppress_tokens": null, "max_new_tokens": 9})");
  CHECK(content_hash(folder.load()) == expected);
}
