#include "families.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "encoder_families.h"
#include "family_settings.h"
#include "rope.h"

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
};

// By layer_types if the config has it, and else by the family's rule.
void set_windows(const JsonObject& settings, Config& config, size_t window,
                 const std::function<bool(size_t)>& slides) {
  const auto types = settings.find<std::vector<std::string>>("layer_types");
  if (types && types->size() != config.layers())
    fail("layer_types has {} entries for {} layers", types->size(), config.layers());
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    if (types && (*types)[layer] != "sliding_attention" && (*types)[layer] != "full_attention") {
      settings.refuse("layer_types", "full_attention and sliding_attention");
    }
    if (types ? (*types)[layer] == "sliding_attention" : slides(layer))
      config.attention.layers[layer].window = window;
  }
}

// As in transformers, a rope_scaling that says anything replaces all of rope_parameters.
std::optional<JsonObject> rope_settings(const JsonObject& settings) {
  const auto scaling = settings.child("rope_scaling");
  return scaling && !scaling->json().empty() ? scaling : settings.child("rope_parameters");
}

Rope read_rope(const JsonObject& settings, std::string_view base_key) {
  return {rope_settings(settings), settings.get(base_key, 1e4),
          settings.find<size_t>("original_max_position_embeddings")};
}

// The first `channels` of each head turn, or else all.
void add_rope(Config& config, const Rope& rope, std::optional<size_t> channels = std::nullopt) {
  config.positions = Positions::rotary;
  config.frequencies.push_back(
      rope_frequencies(rope, channels.value_or(config.attention.head_size), config.context));
}

void configure_gpt2(const JsonObject& settings, Config& config) {
  // The name that other families use beats GPT-2's own.
  const auto size = [&](std::string_view alias, std::string_view key, size_t fallback) {
    return settings.get(alias, settings.get(key, fallback));
  };
  config.vocabulary = settings.get<size_t>("vocab_size", 50257);
  config.context = size("max_position_embeddings", "n_positions", 1024);
  config.width = size("hidden_size", "n_embd", 768);
  config.ffn_width = settings.get("n_inner", 4 * config.width);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_epsilon", 1e-5));
  config.activation = read_activation(settings, "activation_function", "gelu_new");
  const auto heads = size("num_attention_heads", "n_head", 12);
  set_attention(config, size("num_hidden_layers", "n_layer", 12), heads, heads);
  if (!settings.get("scale_attn_weights", true)) config.attention.scale = 1;
  settings.allow_only("scale_attn_by_inverse_layer_idx", false);
  settings.allow_only("add_cross_attention", false);
}

// The keys that every family since GPT-NeoX shares.
void read_sizes(const JsonObject& settings, Config& config, size_t head_size = 0) {
  config.vocabulary = settings.need<size_t>("vocab_size");
  config.context = settings.need<size_t>("max_position_embeddings");
  config.width = settings.need<size_t>("hidden_size");
  config.ffn_width = settings.need<size_t>("intermediate_size");
  const auto heads = settings.need<size_t>("num_attention_heads");
  set_attention(config, settings.need<size_t>("num_hidden_layers"), heads,
                settings.get("num_key_value_heads", heads), settings.get("head_dim", head_size));
}

// A GGUF file counts the channels of a head that turn, where config.json gives their share.
size_t rotary_channels(const JsonObject& settings, size_t head_size) {
  if (const auto count = settings.find<size_t>("rope.dimension_count")) return *count;
  double share = settings.get("rotary_pct", 0.25);
  if (const auto rope = rope_settings(settings)) share = rope->get("partial_rotary_factor", share);
  if (!(share > 0 && share <= 1))
    fail("the rotary share of a head is {}, but must be above 0 and at most 1", share);
  return static_cast<size_t>(static_cast<double>(head_size) * share);
}

void configure_neox(const JsonObject& settings, Config& config) {
  read_sizes(settings, config);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_eps", 1e-5));
  config.activation = read_activation(settings, "hidden_act", "gelu");
  if (settings.get("use_parallel_residual", true)) config.wiring = Wiring::parallel;
  if (config.attention.kv_heads != config.attention.heads)
    settings.refuse("num_key_value_heads", "one for each head");
  add_rope(config, read_rope(settings, "rotary_emb_base"),
           rotary_channels(settings, config.attention.head_size));
}

void read_gated_sizes(const JsonObject& settings, Config& config, size_t head_size) {
  read_sizes(settings, config, head_size);
  config.norm_epsilon = static_cast<float>(settings.get("rms_norm_eps", 1e-6));
  config.gated = true;
  settings.allow_only("partial_rotary_factor", 1);
  if (const auto rope = rope_settings(settings)) rope->allow_only("partial_rotary_factor", 1);
}

template <size_t default_head_size = 0>
void configure_llama(const JsonObject& settings, Config& config) {
  read_gated_sizes(settings, config, default_head_size);
  config.activation = read_activation(settings, "hidden_act", "silu");
  settings.allow_only("rope_interleaved", false);
  add_rope(config, read_rope(settings, "rope_theta"));
}

void configure_mistral(const JsonObject& settings, Config& config) {
  configure_llama(settings, config);
  const size_t window =
      settings.get<size_t>("sliding_window", settings.mentions("sliding_window") ? 0 : 4096);
  set_windows(settings, config, window, [](size_t /*layer*/) { return true; });
}

template <size_t default_head_size>
void configure_qwen(const JsonObject& settings, Config& config) {
  configure_llama<default_head_size>(settings, config);
  if (!settings.get("use_sliding_window", false)) return;
  const size_t window =
      settings.get<size_t>("sliding_window", settings.mentions("sliding_window") ? 0 : 4096);
  set_windows(settings, config, window,
              [&](size_t layer) { return layer >= settings.get<size_t>("max_window_layers", 28); });
}

// Layers with and without a window each have their own entry of rope_parameters. A rope_scaling is laid over
// that of the layers without.
void add_gemma3_ropes(const JsonObject& settings, Config& config) {
  const auto parameters = settings.child("rope_parameters");
  const auto entry = [&](std::string_view key) { return parameters ? parameters->child(key) : std::nullopt; };
  Json full = {{"rope_type", "default"}};
  if (const auto given = entry("full_attention")) full = given->json();
  const auto scaling = settings.child("rope_scaling");
  if (scaling) full.update(scaling->json());
  const JsonObject merged(full, scaling ? "rope_scaling." : "rope_parameters.full_attention.");
  merged.allow_only("truncate", true);
  add_rope(config, {merged, settings.get("rope_theta", 1e6)});
  add_rope(config, {entry("sliding_attention"), settings.get("rope_local_base_freq", 1e4)});
}

void configure_gemma3(const JsonObject& settings, Config& config) {
  read_gated_sizes(settings, config, 256);
  config.activation = read_activation(settings, "hidden_activation", "gelu_pytorch_tanh");
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  config.attention.scale = inverse_root(settings.get("query_pre_attn_scalar", 256.0));
  config.logit_cap = static_cast<float>(settings.get("final_logit_softcapping", 0.0));
  settings.allow_only("attn_logit_softcapping", nullptr);
  settings.allow_only("use_bidirectional_attention", false);
  const size_t period = std::max<size_t>(settings.get<size_t>("sliding_window_pattern", 6), 1);
  set_windows(settings, config, settings.get<size_t>("sliding_window", 4096),
              [&](size_t layer) { return (layer + 1) % period != 0; });
  add_gemma3_ropes(settings, config);
}

// clang-format off
constexpr TensorNames gpt2_names{
    .prefix = "transformer.", .embedding = "wte.", .positions = "wpe.", .final_norm = "ln_f.", .layers = "h.",
    .attention_norm = "ln_1.", .qkv = "attn.c_attn.", .output = "attn.c_proj.",
    .ffn_norm = "ln_2.", .up = "mlp.c_fc.", .down = "mlp.c_proj.",
    .layer_norm = true, .inputs_first = true};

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
// clang-format on

constexpr TensorNames qwen3_names = [] {
  TensorNames names = llama_names;
  names.q_norm = "self_attn.q_norm.";
  names.k_norm = "self_attn.k_norm.";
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

constexpr BiasRule gpt2_biases[] = {{"lm_head."}};
constexpr BiasRule neox_biases[] = {{"lm_head."},
                                    {"embed_out."},
                                    {"attention.query_key_value.", "attention_bias", true},
                                    {"attention.dense.", "attention_bias", true}};
constexpr BiasRule llama_biases[] = {{"lm_head."}, {"self_attn.", "attention_bias"}, {"mlp.", "mlp_bias"}};
constexpr BiasRule mistral_biases[] = {{"lm_head."}, {"self_attn."}, {"mlp."}};
constexpr BiasRule qwen2_biases[] = {{"lm_head."}, {"self_attn.o_proj."}, {"mlp."}};
constexpr BiasRule qwen3_biases[] = {{"lm_head."}, {"self_attn.", "attention_bias"}, {"mlp."}};

constexpr Family families[] = {
    {"gpt2", configure_gpt2, gpt2_names, gpt2_biases, true},
    {"gpt_neox", configure_neox, neox_names, neox_biases},
    {"llama", configure_llama, llama_names, llama_biases},
    {"mistral", configure_mistral, llama_names, mistral_biases},
    {"qwen2", configure_qwen<0>, llama_names, qwen2_biases},
    {"qwen3", configure_qwen<128>, qwen3_names, qwen3_biases},
    {"gemma3_text", configure_gemma3, gemma3_names, qwen3_biases, true},
};

const Family* find_family(const std::string& type) {
  const Family* found = std::ranges::find(families, type, &Family::model_type);
  return found != std::end(families) ? found : nullptr;
}

Architecture read_decoder_family(const JsonObject& settings, const Family& family) {
  settings.allow_only("is_causal", true);
  settings.allow_only("is_encoder_decoder", false);
  Architecture architecture{{}, family.names, settings.get("tie_word_embeddings", family.tied_by_default)};
  family.configure(settings, architecture.config);
  if (read_labels(settings, architecture.config)) {
    architecture.names.head = "score.";
    architecture.names.other_head = "";
  } else if (const std::string name = class_name(settings);
             !architecture.tied && name.ends_with("Model") && !name.ends_with("HeadModel")) {
    architecture.config.head = Head::none;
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
