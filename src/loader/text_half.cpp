#include "text_half.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// Only those that treat a text as their language model does. Some others change its mask or its positions.
struct VisionFamily {
  std::string_view model_type;
  std::string_view defaults;  // of text_config, which leaves out whatever has the usual value
};

constexpr VisionFamily vision_families[] = {
    {"gemma3", R"({"model_type": "gemma3_text", "vocab_size": 262208, "hidden_size": 2304,
                   "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
                   "num_key_value_heads": 4, "max_position_embeddings": 131072})"},
    {"qwen3_5", R"({"model_type": "qwen3_5_text", "vocab_size": 248320, "hidden_size": 4096,
                    "intermediate_size": 12288, "num_hidden_layers": 32, "num_attention_heads": 16,
                    "max_position_embeddings": 32768})"},
};

}  // namespace

Json text_config(const Json& config) {
  const JsonObject whole(config);
  const auto* family =
      std::ranges::find(vision_families, whole.get<std::string>("model_type", ""), &VisionFamily::model_type);
  if (family == std::end(vision_families)) return config;
  Json text = parse_json(family->defaults);
  text.update(whole.need_child("text_config").json());
  for (const char* key : {"architectures", "id2label", "num_labels", "quantization_config",
                          "transformers_weights", "bos_token_id", "eos_token_id", "pad_token_id"}) {
    if (const Json* value = whole.raw(key)) text[key] = *value;
  }
  if (whole.get("tie_word_embeddings", false)) text["tie_word_embeddings"] = true;
  // In transformers, only the class for text alone caps its logits.
  text.erase("final_logit_softcapping");
  return text;
}

std::optional<std::string> text_name(std::string_view name) {
  constexpr std::string_view outer = "model.", inner = "language_model.";
  const std::string_view part = name.substr(name.starts_with(outer) ? outer.size() : 0);
  // The last predicts further tokens, as a draft.
  for (const std::string_view other : {"vision_tower.", "multi_modal_projector.", "visual.", "mtp."}) {
    if (part.starts_with(other)) return std::nullopt;
  }
  if (!part.starts_with(inner)) return std::string(name);
  const std::string rest(part.substr(inner.size()));
  return rest.starts_with(outer) || rest.starts_with("lm_head.") ? rest : std::string(outer) + rest;
}

Checkpoint text_tensors(const Checkpoint& checkpoint) {
  Checkpoint tensors;
  for (const auto& [stored, source] : checkpoint) {
    const auto name = text_name(stored);
    if (name && !tensors.emplace(*name, source).second)
      fail("the weights have two tensors for {}", printable(*name));
  }
  return tensors;
}

}  // namespace attn_run
