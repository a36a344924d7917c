#include "families.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "decoder_settings.h"
#include "encoder_families.h"
#include "family_settings.h"
#include "state_settings.h"

namespace attn_run {
namespace {

// The tensors whose names contain `part` have no bias, unless the config turns `key` on.
struct BiasRule {
  std::string_view part;
  std::string_view key = "";
  bool by_default = false;
};

// A kind of model is data: how to read its config.json, and what it calls its tensors.
struct Family {
  std::string_view model_type;
  void (*configure)(const JsonObject& settings, Config& config);
  TensorNames names;
  std::span<const BiasRule> biases;
  bool tied_by_default = false;
  std::string_view logit_divisor_key = "";
  std::string_view own_tie_key = "tie_word_embeddings";  // which beats that usual one
};

// clang-format off
constexpr TensorNames gpt2_names{
    .prefix = "transformer.", .embedding = "wte.", .positions = "wpe.", .final_norm = "ln_f.", .layers = "h.",
    .attention_norm = "ln_1.", .qkv = "attn.c_attn.", .output = "attn.c_proj.",
    .ffn_norm = "ln_2.", .up = "mlp.c_fc.", .down = "mlp.c_proj.",
    .layer_norm = true, .inputs_first = true};

constexpr TensorNames neo_names{
    .prefix = "transformer.", .embedding = "wte.", .positions = "wpe.", .final_norm = "ln_f.", .layers = "h.",
    .attention_norm = "ln_1.",
    .q = "attn.attention.q_proj.", .k = "attn.attention.k_proj.", .v = "attn.attention.v_proj.",
    .output = "attn.attention.out_proj.", .ffn_norm = "ln_2.", .up = "mlp.c_fc.", .down = "mlp.c_proj.",
    .layer_norm = true};

constexpr TensorNames neox_names{
    .prefix = "gpt_neox.", .embedding = "embed_in.", .final_norm = "final_layer_norm.",
    .head = "embed_out.", .other_head = "lm_head.", .layers = "layers.",
    .attention_norm = "input_layernorm.", .qkv = "attention.query_key_value.", .output = "attention.dense.",
    .ffn_norm = "post_attention_layernorm.", .up = "mlp.dense_h_to_4h.", .down = "mlp.dense_4h_to_h.",
    .layer_norm = true, .qkv_by_head = true};

constexpr TensorNames llama_names{
    .prefix = "model.", .embedding = "embed_tokens.", .final_norm = "norm.", .layers = "layers.",
    .attention_norm = "input_layernorm.",
    .q = "self_attn.q_proj.", .k = "self_attn.k_proj.", .v = "self_attn.v_proj.", .output = "self_attn.o_proj.",
    .ffn_norm = "post_attention_layernorm.",
    .gate = "mlp.gate_proj.", .up = "mlp.up_proj.", .down = "mlp.down_proj."};

constexpr TensorNames lfm2_names{
    .prefix = "model.", .embedding = "embed_tokens.", .final_norm = "embedding_norm.", .layers = "layers.",
    .attention_norm = "operator_norm.",
    .q = "self_attn.q_proj.", .k = "self_attn.k_proj.", .v = "self_attn.v_proj.",
    .q_norm = "self_attn.q_layernorm.", .k_norm = "self_attn.k_layernorm.", .output = "self_attn.out_proj.",
    .ffn_norm = "ffn_norm.", .gate = "feed_forward.w1.", .up = "feed_forward.w3.", .down = "feed_forward.w2.",
    .state = {.input = "conv.in_proj.", .taps = "conv.conv.", .output = "conv.out_proj."}};
// clang-format on

constexpr TensorNames qwen3_names = [] {
  TensorNames names = llama_names;
  names.q_norm = "self_attn.q_norm.";
  names.k_norm = "self_attn.k_norm.";
  return names;
}();

constexpr TensorNames qwen3_5_names = [] {
  TensorNames names = qwen3_names;
  names.norms_add_one = true;
  names.state = {.input = "linear_attn.in_proj_qkv.",
                 .gate = "linear_attn.in_proj_z.",
                 .beta = "linear_attn.in_proj_b.",
                 .decay = "linear_attn.in_proj_a.",
                 .decay_bias = "linear_attn.dt_",
                 .decay_rates = "linear_attn.A_log",
                 .taps = "linear_attn.conv1d.",
                 .norm = "linear_attn.norm.",
                 .output = "linear_attn.out_proj.",
                 .rates_are_logs = true};
  return names;
}();

constexpr TensorNames gemma3_names = [] {
  TensorNames names = qwen3_names;
  names.attention_output_norm = "post_attention_layernorm.";
  names.ffn_norm = "pre_feedforward_layernorm.";
  names.ffn_output_norm = "post_feedforward_layernorm.";
  names.norms_add_one = true;
  return names;
}();

constexpr TensorNames gemma2_names = [] {
  TensorNames names = gemma3_names;
  names.q_norm = names.k_norm = "";
  return names;
}();

// Its norms stand after the branches, and none before.
constexpr TensorNames olmo2_names = [] {
  TensorNames names = gemma3_names;
  names.attention_norm = names.ffn_norm = "";
  names.norms_add_one = false;
  names.norms_span_heads = true;
  return names;
}();

constexpr TensorNames phi3_names = [] {
  TensorNames names = llama_names;
  names.qkv = "self_attn.qkv_proj.";
  names.gate = names.up = "mlp.gate_up_proj.";
  return names;
}();

constexpr TensorNames granite4_names = [] {
  TensorNames names = llama_names;
  names.gate = names.up = "shared_mlp.input_linear.";
  names.down = "shared_mlp.output_linear.";
  return names;
}();

constexpr BiasRule neo_biases[] = {{"lm_head."}, {".q_proj."}, {".k_proj."}, {".v_proj."}};
constexpr BiasRule gpt2_biases[] = {{"lm_head."}};
constexpr BiasRule neox_biases[] = {{"lm_head."},
                                    {"embed_out."},
                                    {"attention.query_key_value.", "attention_bias", true},
                                    {"attention.dense.", "attention_bias", true}};
constexpr BiasRule llama_biases[] = {{"lm_head."}, {"self_attn.", "attention_bias"}, {"mlp.", "mlp_bias"}};
constexpr BiasRule mistral_biases[] = {{"lm_head."}, {"self_attn."}, {"mlp."}};
constexpr BiasRule qwen2_biases[] = {{"lm_head."}, {"self_attn.o_proj."}, {"mlp."}};
constexpr BiasRule qwen3_biases[] = {{"lm_head."}, {"self_attn.", "attention_bias"}, {"mlp."}};
constexpr BiasRule qwen3_5_biases[] = {
    {"lm_head."}, {"self_attn.", "attention_bias"}, {"linear_attn."}, {"mlp."}};
constexpr BiasRule lfm2_biases[] = {{"lm_head."}, {"layers."}};

constexpr Family families[] = {
    {"gpt2", configure_gpt2, gpt2_names, gpt2_biases, true},
    {"gpt_neo", configure_neo, neo_names, neo_biases, true},
    {"gpt_neox", configure_neox, neox_names, neox_biases},
    {"llama", configure_llama, llama_names, llama_biases},
    {"mistral", configure_mistral, llama_names, mistral_biases},
    {"qwen2", configure_qwen2, llama_names, qwen2_biases},
    {"qwen3", configure_qwen3, qwen3_names, qwen3_biases},
    {"qwen3_5_text", configure_qwen3_5, qwen3_5_names, qwen3_5_biases},
    {"lfm2", configure_lfm2, lfm2_names, lfm2_biases, true, "", "tie_embedding"},
    {"smollm3", configure_smollm3, llama_names, llama_biases, true},
    {"granite", configure_granite, llama_names, llama_biases, false, "logits_scaling"},
    {"granitemoehybrid", configure_granite4, granite4_names, qwen3_biases, false, "logits_scaling"},
    {"phi3", configure_phi3, phi3_names, mistral_biases},
    {"olmo2", configure_olmo2, olmo2_names, qwen3_biases},
    {"gemma2", configure_gemma2, gemma2_names, qwen3_biases, true},
    {"gemma3_text", configure_gemma3, gemma3_names, qwen3_biases, true},
};

const Family* find_family(const std::string& type) {
  const Family* found = std::ranges::find(families, type, &Family::model_type);
  return found != std::end(families) ? found : nullptr;
}

// The base of an adapter that classifies still has one.
constexpr std::string_view token_heads[] = {"lm_head.", "embed_out."};

Architecture read_decoder_family(const JsonObject& settings, const Family& family) {
  settings.allow_only("is_causal", true);
  settings.allow_only("is_encoder_decoder", false);
  const bool tied =
      settings.get(family.own_tie_key, settings.get("tie_word_embeddings", family.tied_by_default));
  Architecture architecture{{}, family.names, tied};
  family.configure(settings, architecture.config);
  if (read_labels(settings, architecture.config)) {
    architecture.names.head = "score.";
    architecture.names.other_head = "";
    architecture.ignored = token_heads;
  } else if (const std::string name = class_name(settings);
             !architecture.tied && name.ends_with("Model") && !name.ends_with("HeadModel")) {
    architecture.config.head = Head::none;
  } else if (!family.logit_divisor_key.empty()) {
    const double divisor = settings.get(family.logit_divisor_key, 1.0);
    if (!(divisor > 0)) settings.refuse(family.logit_divisor_key, "numbers above 0");
    architecture.logit_scale = static_cast<float>(1 / divisor);
  }
  return architecture;
}

}  // namespace

void refuse_family(std::string_view key, std::string_view family, std::string_view known) {
  fail("{} is {}, which attn-run does not implement.\nChoose one of these: {}.", key, excerpt(family), known);
}

Architecture read_architecture(const JsonObject& settings) {
  const auto type = settings.need<std::string>("model_type");
  const Family* family = find_family(type);
  const auto* other = std::ranges::find(encoder_families, type, &EncoderFamily::model_type);
  if (family == nullptr && other == encoder_families.end()) {
    std::string known;
    for (const Family& each : families) known += fmt::format(", {}", each.model_type);
    for (const EncoderFamily& each : encoder_families) known += fmt::format(", {}", each.model_type);
    refuse_family("model_type", type, known.substr(2));
  }
  if (settings.raw("quantization_config") != nullptr) {
    settings.refuse("quantization_config",
                    "F32, F16 and BF16 weights: open the original model, and `convert` it");
  }
  settings.allow_only("per_layer_config", Json::object());
  settings.allow_only("configuration_files", Json::array());
  Architecture architecture =
      family != nullptr ? read_decoder_family(settings, *family) : other->read(settings);
  architecture.config.family = type;
  check_config(architecture.config);
  return architecture;
}

void check_biases(const JsonObject& settings, const Checkpoint& checkpoint) {
  const Family* found = find_family(settings.need<std::string>("model_type"));
  if (found == nullptr) return;
  const Family& family = *found;
  for (const BiasRule& rule : family.biases) {
    if (!rule.key.empty() && settings.get(rule.key, rule.by_default)) continue;
    for (const auto& [name, source] : checkpoint) {
      if (!name.ends_with(".bias") || name.find(rule.part) == std::string::npos) continue;
      if (rule.key.empty())
        fail("tensor {} has no place in a {} language model", printable(name), family.model_type);
      fail(
          "the weights have the tensor {0}, but {1} is off in config.json.\nIf the model was trained with "
          "it, set \"{1}\": true.",
          printable(name), rule.key);
    }
  }
}

}  // namespace attn_run
