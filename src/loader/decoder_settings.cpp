#include "decoder_settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "family_settings.h"

namespace attn_run {
namespace {

// attention_types has runs of layers, as [[["global", "local"], 6]].
void set_neo_windows(const JsonObject& settings, Config& config) {
  const Json usual = parse_json(R"([[["global", "local"], 12]])");
  const auto refuse = [&] {
    settings.refuse("attention_types", "runs of global and local that give each layer one");
  };
  size_t layer = 0;
  for (const Json& run :
       settings.raw("attention_types") != nullptr ? *settings.raw("attention_types") : usual) {
    if (!run.is_array() || run.size() != 2 || run[0].empty() || !run[1].is_number_unsigned()) refuse();
    for (size_t repeat = 0; repeat < run[1].get<size_t>(); ++repeat) {
      for (const Json& type : run[0]) {
        if (layer == config.layers() || (type != "global" && type != "local")) refuse();
        config.attention.layers[layer++].window =
            type == "local" ? settings.get<size_t>("window_size", 256) : 0;
      }
    }
  }
  if (layer != config.layers()) refuse();
}

// What a relative of Llama assumes where its config is silent.
struct LlamaDefaults {
  size_t head_size = 0;
  double epsilon = 1e-6;
  double rope_base = 1e4;
};

void read_llama(const JsonObject& settings, Config& config, const LlamaDefaults& usual) {
  read_gated_sizes(settings, config, usual.head_size, usual.epsilon);
  config.activation = read_activation(settings, "hidden_act", "silu");
  settings.allow_only("rope_interleaved", false);
  refuse_partial_rope(settings);
  Rope rope = read_rope(settings, "rope_theta");
  rope.base = settings.get("rope_theta", usual.rope_base);
  add_rope(config, rope);
}

// A null is no window.
size_t read_window(const JsonObject& settings) {
  return settings.get<size_t>("sliding_window", settings.mentions("sliding_window") ? 0 : 4096);
}

void read_qwen(const JsonObject& settings, Config& config, size_t default_head_size) {
  read_llama(settings, config, {.head_size = default_head_size});
  if (!settings.get("use_sliding_window", false)) return;
  set_windows(settings, config, read_window(settings),
              [&](size_t layer) { return layer >= settings.get<size_t>("max_window_layers", 28); });
}

// Each `period`th layer has no window.
void read_gemma(const JsonObject& settings, Config& config, size_t period) {
  read_gated_sizes(settings, config, 256);
  refuse_partial_rope(settings);
  config.activation = read_activation(settings, "hidden_activation", "gelu_pytorch_tanh");
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  config.attention.scale = inverse_root(settings.get("query_pre_attn_scalar", 256.0));
  settings.allow_only("use_bidirectional_attention", false);
  set_windows(settings, config, settings.get<size_t>("sliding_window", 4096),
              [&](size_t layer) { return (layer + 1) % period != 0; });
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

}  // namespace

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

void configure_neo(const JsonObject& settings, Config& config) {
  config.vocabulary = settings.get<size_t>("vocab_size", 50257);
  config.context = settings.get<size_t>("max_position_embeddings", 2048);
  config.width = settings.get<size_t>("hidden_size", 2048);
  config.ffn_width = settings.get("intermediate_size", 4 * config.width);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_epsilon", 1e-5));
  config.activation = read_activation(settings, "activation_function", "gelu_new");
  const auto heads = settings.get("num_attention_heads", settings.get<size_t>("num_heads", 16));
  set_attention(config, settings.get("num_hidden_layers", settings.get<size_t>("num_layers", 24)), heads,
                heads);
  config.attention.scale = 1;
  set_neo_windows(settings, config);
}

void configure_neox(const JsonObject& settings, Config& config) {
  read_sizes(settings, config);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_eps", 1e-5));
  config.activation = read_activation(settings, "hidden_act", "gelu");
  if (settings.get("use_parallel_residual", true)) config.wiring = Wiring::parallel;
  if (config.attention.kv_heads != config.attention.heads)
    settings.refuse("num_key_value_heads", "one for each head");
  add_rope(config, read_rope(settings, "rotary_emb_base"),
           rotary_channels(settings, config.attention.head_size, settings.get("rotary_pct", 0.25)));
}

void configure_llama(const JsonObject& settings, Config& config) { read_llama(settings, config, {}); }

void configure_olmo2(const JsonObject& settings, Config& config) {
  read_llama(settings, config, {.epsilon = 1e-5});
}

void configure_mistral(const JsonObject& settings, Config& config) {
  configure_llama(settings, config);
  set_windows(settings, config, read_window(settings), [](size_t /*layer*/) { return true; });
}

void configure_qwen2(const JsonObject& settings, Config& config) { read_qwen(settings, config, 0); }

void configure_qwen3(const JsonObject& settings, Config& config) { read_qwen(settings, config, 128); }

// Some layers, usually each fourth, have no positions at all (NoPE).
void configure_smollm3(const JsonObject& settings, Config& config) {
  read_llama(settings, config, {.rope_base = 2e6});
  std::vector<AttentionShape::Layer>& layers = config.attention.layers;
  const auto turns = settings.find<std::vector<size_t>>("no_rope_layers");  // despite the name, 1 is rope
  if (turns && turns->size() < layers.size())
    fail("no_rope_layers has {} entries for {} layers", turns->size(), layers.size());
  const size_t period = std::max<size_t>(settings.get<size_t>("no_rope_layer_interval", 4), 1);
  for (size_t layer = 0; layer < layers.size(); ++layer)
    layers[layer].rotary = (turns ? (*turns)[layer] : (layer + 1) % period) != 0;
  set_windows(settings, config, settings.get<size_t>("sliding_window", 0), [&](size_t layer) {
    return settings.get("use_sliding_window", false) && !layers[layer].rotary;
  });
}

void configure_granite(const JsonObject& settings, Config& config) {
  configure_llama(settings, config);
  config.embedding_scale = static_cast<float>(settings.get("embedding_multiplier", 1.0));
  config.attention.scale = static_cast<float>(settings.get("attention_multiplier", 1.0));
  config.branch_scale = static_cast<float>(settings.get("residual_multiplier", 1.0));
}

// Granite 4 has one model_type for its dense models and those with Mamba layers or experts.
void configure_granite4(const JsonObject& settings, Config& config) {
  configure_granite(settings, config);
  const auto types = settings.get<std::vector<std::string>>("layer_types", {});
  const auto attends = [](const std::string& type) {
    return type == "attention" || type == "full_attention";
  };
  if (types.size() != config.layers() || !std::ranges::all_of(types, attends))
    settings.refuse("layer_types", "attention in every layer, as in Granite 4's models without an H");
  if (settings.get<size_t>("num_local_experts", 8) != 0) settings.refuse("num_local_experts", "0");
  config.ffn_width = settings.get<size_t>("shared_intermediate_size", 1024);
  if (settings.get<std::string>("position_embedding_type", "") == "rope") return;
  config.positions = Positions::none;
  config.frequencies.clear();
}

void configure_phi3(const JsonObject& settings, Config& config) {
  read_gated_sizes(settings, config, 0, 1e-5);
  config.activation = read_activation(settings, "hidden_act", "silu");
  for (AttentionShape::Layer& layer : config.attention.layers)
    layer.window = settings.get<size_t>("sliding_window", 0);

  Rope rope = read_rope(settings, "rope_theta");
  rope.original_context = rope.original_context.value_or(4096);
  Json scaling = rope.scaling ? rope.scaling->json() : Json::object();
  rope.scaling = JsonObject(scaling, "rope_scaling.");
  // The first releases had other names for it.
  const auto type = rope.scaling->get("rope_type", rope.scaling->get<std::string>("type", ""));
  if (type == "su" || type == "yarn") scaling["rope_type"] = "longrope";
  add_rope(config, rope,
           rotary_channels(settings, config.attention.head_size, settings.get("partial_rotary_factor", 1.0)));
}

void configure_gemma2(const JsonObject& settings, Config& config) {
  read_gemma(settings, config, 2);
  const auto cap = [&](std::string_view key, double usual) {
    return static_cast<float>(settings.get(key, settings.mentions(key) ? 0 : usual));
  };
  config.attention.score_cap = cap("attn_logit_softcapping", 50);
  config.logit_cap = cap("final_logit_softcapping", 30);
  add_rope(config, read_rope(settings, "rope_theta"));
}

void configure_gemma3(const JsonObject& settings, Config& config) {
  read_gemma(settings, config, std::max<size_t>(settings.get<size_t>("sliding_window_pattern", 6), 1));
  config.logit_cap = static_cast<float>(settings.get("final_logit_softcapping", 0.0));
  settings.allow_only("attn_logit_softcapping", nullptr);
  add_gemma3_ropes(settings, config);
}

}  // namespace attn_run
