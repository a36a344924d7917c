#include <utility>

#include "model_copy.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("a checkpoint with a vision tower gives the model of its text half") {
  const ModelCopy folder("gemma3");
  folder.patch("config.json", R"({"final_logit_softcapping": null, "max_position_embeddings": 131072})");
  const uint64_t expected = content_hash(folder.load());
  folder.patch("config.json", R"({"max_position_embeddings": null})");
  const Json text = read_json(folder / "config.json");
  folder.write("config.json", Json{{"model_type", "gemma3"}, {"text_config", text}}.dump());

  const auto [prefix, tower] = GENERATE(
      table<std::string, std::string>({{"language_model.model.", "vision_tower.head.weight"},
                                       {"model.language_model.", "model.vision_tower.head.weight"}}));
  rewrite(folder / "model.safetensors", [&, &prefix = prefix, &tower = tower](Safetensors& file) {
    for (const auto& [name, tensor] : std::exchange(file.tensors, {}))
      file.tensors[prefix + name.substr(name.find('.') + 1)] = file.tensors[tower] = tensor;
  });
  CHECK(content_hash(folder.load()) == expected);

  folder.patch("config.json", R"({"model_type": "paligemma"})");
  CHECK_THROWS_WITH(folder.load(), mentions("paligemma"));
}
