// A GGUF file's keys are respelt as a config.json, so that the family table reads both.
#include "gguf_architecture.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "family_settings.h"

namespace attn_run {
namespace {

// The keys that start with the name of the file's architecture.
class Keys {
 public:
  Keys(const Gguf& file, std::string_view architecture) : file_(file), architecture_(architecture) {}

  const Gguf& file() const { return file_; }
  std::string full_name(std::string_view key) const { return fmt::format("{}.{}", architecture_, key); }

  // Null if the key is absent, which a config takes as its default.
  template <class T>
  Json get(std::string_view key) const {
    const std::optional<T> value = file_.find<T>(full_name(key));
    return value ? Json(*value) : Json();
  }

  size_t size(std::string_view key, std::optional<size_t> fallback = std::nullopt) const {
    const auto value = file_.find<int64_t>(full_name(key));
    if (!value && !fallback) fail("{} is missing", full_name(key));
    if (value && *value < 0) fail("{} is {}, but must not be negative", full_name(key), *value);
    return value ? static_cast<size_t>(*value) : *fallback;
  }

  template <class T>
  void allow_only(std::string_view key, T value) const {
    if (const Json found = get<T>(key); !found.is_null() && found != value)
      refuse(key, found, excerpt(value));
  }

  [[noreturn]] void refuse(std::string_view key, const Json& found, std::string_view supported) const {
    fail("{} is {}, which attn-run does not implement. It supports {}.", full_name(key), excerpt(found),
         supported);
  }

  // Some files give it for each layer.
  Json kv_heads() const {
    constexpr std::string_view key = "attention.head_count_kv";
    const auto found = file_.metadata.find(full_name(key));
    if (found == file_.metadata.end() || !found->second.is_array) return get<int64_t>(key);
    if (found->second.count == 0 || found->second.count > max_layers)
      fail("{} does not have an entry for each layer", full_name(key));
    const std::vector<int64_t> counts = *file_.find_array<int64_t>(full_name(key));
    const int64_t most = std::ranges::max(counts);
    // A layer without attention has 0.
    if (std::ranges::any_of(counts, [&](int64_t count) { return count != most && count != 0; }))
      refuse(key, counts, "one count for all layers");
    return most;
  }

  // Of a tensor with one dimension. Null if it is absent.
  Json values_of(std::string_view tensor) const {
    const auto found = file_.tensors.find(tensor);
    if (found == file_.tensors.end()) return {};
    if (found->second.shape.size() != 1 || found->second.columns() > max_head_size)
      fail("tensor {} is {}, but must have a number for each rotary frequency", tensor,
           format_shape(found->second.shape));
    std::vector<float> values(found->second.columns());
    found->second.decode(0, {values.data(), 1, values.size()});
    return values;
  }

  size_t rows_of(std::string_view tensor) const {
    const auto found = file_.tensors.find(tensor);
    if (found == file_.tensors.end()) fail("tensor {} is missing, so the file holds no whole model", tensor);
    return found->second.rows();
  }

 private:
  const Gguf& file_;
  std::string_view architecture_;
};

// Any further blocks predict the tokens after the next (MTP), as a draft.
size_t own_blocks(const Keys& keys) {
  const size_t blocks = keys.size("block_count");
  return blocks - std::min(blocks, keys.size("nextn_predict_layers", 0));
}

bool has_layer_tensor(const Gguf& file, size_t layer, std::string_view name) {
  return file.tensors.contains(fmt::format("blk.{}.{}", layer, name));
}

Json rope_scaling(const Keys& keys) {
  Json factor = keys.get<double>("rope.scaling.factor");
  if (factor.is_null()) factor = keys.get<double>("rope.scale_linear");
  Json type = keys.get<std::string_view>("rope.scaling.type");
  if (type.is_null()) type = factor.is_null() || factor == 0 ? "none" : "linear";
  if (type == "none") return {};
  if (type != "linear" && type != "yarn") keys.refuse("rope.scaling.type", type, "none, linear and yarn");
  return {{"rope_type", type},
          {"factor", factor},
          {"original_max_position_embeddings", keys.get<int64_t>("rope.scaling.original_context_length")},
          {"attention_factor", keys.get<double>("rope.scaling.yarn_attn_factor")},
          {"beta_fast", keys.get<double>("rope.scaling.yarn_beta_fast")},
          {"beta_slow", keys.get<double>("rope.scaling.yarn_beta_slow")},
          {"truncate", keys.get<bool>("rope.scaling.yarn_truncate")}};
}

size_t head_size(const Keys& keys) {
  return keys.size("attention.key_length",
                   keys.size("embedding_length") / std::max<size_t>(keys.size("attention.head_count"), 1));
}

Json gpt2_config(const Keys& keys) {
  return {{"n_positions", keys.size("context_length")},
          {"n_embd", keys.size("embedding_length")},
          {"n_inner", keys.rows_of("blk.0.ffn_up.weight")},  // the key for it is always four times the width
          {"n_layer", keys.size("block_count")},
          {"n_head", keys.size("attention.head_count")},
          {"layer_norm_epsilon", keys.get<double>("attention.layer_norm_epsilon")}};
}

Json rotary_config(const Keys& keys) {
  const size_t head = head_size(keys);
  keys.allow_only("attention.value_length", static_cast<int64_t>(head));
  return {{"max_position_embeddings", keys.size("context_length")},
          {"hidden_size", keys.size("embedding_length")},
          {"intermediate_size", keys.size("feed_forward_length")},
          {"num_hidden_layers", keys.size("block_count")},
          {"num_attention_heads", keys.size("attention.head_count")},
          {"num_key_value_heads", keys.kv_heads()},
          {"head_dim", head},
          {"rope_theta", keys.get<double>("rope.freq_base")},
          {"rope_scaling", rope_scaling(keys)}};
}

Json neox_config(const Keys& keys) {
  Json config = rotary_config(keys);
  config["rope.dimension_count"] = std::min(keys.size("rope.dimension_count"), head_size(keys));
  config["rotary_emb_base"] = keys.get<double>("rope.freq_base");
  config["use_parallel_residual"] = keys.get<bool>("use_parallel_residual");
  config["layer_norm_eps"] = keys.get<double>("attention.layer_norm_epsilon");
  return config;
}

Json gated_config(const Keys& keys) {
  Json config = rotary_config(keys);
  keys.allow_only("rope.dimension_count", static_cast<int64_t>(head_size(keys)));
  config["rms_norm_eps"] = keys.get<double>("attention.layer_norm_rms_epsilon");
  return config;
}

Json granite_config(const Keys& keys) {
  Json config = gated_config(keys);
  keys.allow_only("rope.scaling.finetuned", true);  // here it says whether there is rope at all
  config["intermediate_size"] = keys.rows_of("blk.0.ffn_up.weight");  // Granite 4's key is for its experts
  config["embedding_multiplier"] = keys.get<double>("embedding_scale");
  config["residual_multiplier"] = keys.get<double>("residual_scale");
  config["logits_scaling"] = keys.get<double>("logit_scale");
  const Json scale = keys.get<double>("attention.scale");
  config["attention_multiplier"] =
      scale.is_null() ? Json(inverse_root(static_cast<double>(head_size(keys)))) : scale;
  return config;
}

Json phi3_config(const Keys& keys) {
  Json config = rotary_config(keys);
  config["rope.dimension_count"] = std::min(keys.size("rope.dimension_count"), head_size(keys));
  config["rms_norm_eps"] = keys.get<double>("attention.layer_norm_rms_epsilon");
  config["sliding_window"] = keys.size("attention.sliding_window", 0);
  config["original_max_position_embeddings"] = keys.get<int64_t>("rope.scaling.original_context_length");
  if (const Json long_factor = keys.values_of("rope_factors_long.weight"); !long_factor.is_null()) {
    config["rope_scaling"] = {{"rope_type", "longrope"},
                              {"long_factor", long_factor},
                              {"short_factor", keys.values_of("rope_factors_short.weight")},
                              {"attention_factor", keys.get<double>("rope.scaling.attn_factor")}};
  }
  return config;
}

// OLMo 3 is stored under the same name, with windows.
Json olmo2_config(const Keys& keys) {
  keys.allow_only<int64_t>("attention.sliding_window", 0);
  return gated_config(keys);
}

// No key holds the scale of the scores. Only the largest Gemma does not take it from the head size.
Json gemma_config(const Keys& keys, size_t layers_of_27b) {
  Json config = gated_config(keys);
  config["query_pre_attn_scalar"] =
      keys.size("block_count") == layers_of_27b
          ? keys.size("embedding_length") / std::max<size_t>(keys.size("attention.head_count"), 1)
          : head_size(keys);
  config["final_logit_softcapping"] = keys.get<double>("final_logit_softcapping");
  return config;
}

Json gemma2_config(const Keys& keys) {
  Json config = gemma_config(keys, 46);
  config["attn_logit_softcapping"] = keys.get<double>("attn_logit_softcapping");
  config["sliding_window"] = keys.get<int64_t>("attention.sliding_window");
  return config;
}

Json gemma3_config(const Keys& keys) {
  Json config = gemma_config(keys, 62);
  config["rope_local_base_freq"] = keys.get<double>("rope.freq_base_swa");
  config["sliding_window"] = keys.size("attention.sliding_window", 0);

  const std::string pattern = keys.full_name("attention.sliding_window_pattern");
  const auto found = keys.file().metadata.find(pattern);
  if (found == keys.file().metadata.end() || !found->second.is_array) {
    config["sliding_window_pattern"] = keys.get<int64_t>("attention.sliding_window_pattern");
  } else if (found->second.count == keys.size("block_count") && found->second.count <= max_layers) {
    const std::vector<bool> sliding = *keys.file().find_array<bool>(pattern);
    for (const bool slides : sliding)
      config["layer_types"].push_back(slides ? "sliding_attention" : "full_attention");
  } else {
    fail("{} does not have an entry for each layer", pattern);
  }
  return config;
}

// A layer that has `tensor` is of `type`.
Json layer_types(const Keys& keys, size_t layers, std::string_view tensor, std::string_view type) {
  Json types = Json::array();
  for (size_t layer = 0; layer < std::min(layers, max_layers); ++layer)
    types.push_back(has_layer_tensor(keys.file(), layer, tensor) ? type : "full_attention");
  return types;
}

Json lfm2_config(const Keys& keys) {
  keys.allow_only<int64_t>("attention.sliding_window", 0);
  Json config = gated_config(keys);
  config["norm_eps"] = keys.get<double>("attention.layer_norm_rms_epsilon");
  config["block_auto_adjust_ff_dim"] = false;
  config["conv_L_cache"] = keys.size("shortconv.l_cache");
  config["layer_types"] = layer_types(keys, keys.size("block_count"), "shortconv.conv.weight", "conv");
  return config;
}

Json qwen35_config(const Keys& keys) {
  Json config = rotary_config(keys);
  const size_t layers = own_blocks(keys);
  const size_t value_heads = keys.size("ssm.time_step_rank");
  config["num_hidden_layers"] = layers;
  config["layer_types"] = layer_types(keys, layers, "ssm_conv1d.weight", "linear_attention");
  config["rope.dimension_count"] = std::min(keys.size("rope.dimension_count"), head_size(keys));
  config["rms_norm_eps"] = keys.get<double>("attention.layer_norm_rms_epsilon");
  config["linear_conv_kernel_dim"] = keys.size("ssm.conv_kernel");
  config["linear_num_key_heads"] = keys.size("ssm.group_count");
  config["linear_key_head_dim"] = keys.size("ssm.state_size");
  config["linear_num_value_heads"] = value_heads;
  config["linear_value_head_dim"] = keys.size("ssm.inner_size") / std::max<size_t>(value_heads, 1);
  return config;
}

void rename_for_lfm2(Architecture& architecture) {
  architecture.names.final_norm = "token_embd_norm.";
  architecture.names.state = {
      .input = "shortconv.in_proj.", .taps = "shortconv.conv.", .output = "shortconv.out_proj."};
}

void rename_for_qwen35(Architecture& architecture) {
  architecture.config.state.interleaved = true;
  architecture.names.ffn_norm = "post_attention_norm.";
  architecture.names.state = {.input = "attn_qkv.",
                              .gate = "attn_gate.",
                              .input_and_gate = "attn_qkv_gate.",
                              .beta = "ssm_beta.",
                              .decay = "ssm_alpha.",
                              .beta_and_decay = "ssm_beta_alpha.",
                              .decay_bias = "ssm_dt.",
                              .decay_rates = "ssm_a",
                              .taps = "ssm_conv1d.",
                              .norm = "ssm_norm.",
                              .output = "ssm_out."};
}

struct GgufFamily {
  std::string_view architecture;
  std::string_view model_type;
  Json (*config)(const Keys& keys);
  bool pairs_adjacent = false;
  std::string_view own_key = "";                         // that it reads, and that other families refuse
  void (*rename)(Architecture& architecture) = nullptr;  // where it departs from gguf_names
};

// Mistral's models are stored as llama.
constexpr GgufFamily gguf_families[] = {
    {"gpt2", "gpt2", gpt2_config},
    {"gptneox", "gpt_neox", neox_config},
    {"llama", "llama", gated_config, true},
    {"qwen2", "qwen2", gated_config},
    {"qwen3", "qwen3", gated_config},
    {"qwen35", "qwen3_5_text", qwen35_config, false, "", rename_for_qwen35},
    {"lfm2", "lfm2", lfm2_config, false, "", rename_for_lfm2},
    {"smollm3", "smollm3", gated_config, true},
    {"granite", "granite", granite_config, true, "attention.scale"},
    {"phi3", "phi3", phi3_config, false, "rope.scaling.attn_factor"},
    {"olmo2", "olmo2", olmo2_config},
    {"gemma2", "gemma2", gemma2_config, false, "attn_logit_softcapping"},
    {"gemma3", "gemma3_text", gemma3_config},
};

const GgufFamily& find_family(const Gguf& file) {
  if (const auto type = file.find<std::string_view>("general.type"); type && *type != "model") {
    fail("general.type is {}, so this file is not a whole model. Give the model that it goes with.",
         excerpt(*type));
  }
  const std::string_view architecture = file.find<std::string_view>("general.architecture").value_or("");
  std::string known;
  for (const GgufFamily& family : gguf_families) {
    if (family.architecture == architecture) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.architecture);
  }
  refuse_family("general.architecture", architecture, known);
}

// Keys that would change the result, if they had another value.
void refuse_other_variants(const Keys& keys, std::string_view own_key) {
  if (keys.file().metadata.contains("prism.hadamard.version"))
    fail("the weights are rotated (prism.hadamard), which attn-run does not implement");
  keys.allow_only("attention.causal", true);
  for (const char* key : {"expert_count", "pooling_type"}) keys.allow_only<int64_t>(key, 0);
  for (const char* key : {"attn_logit_softcapping", "attention.clamp_kqv", "attention.max_alibi_bias",
                          "attention.scale", "rope.scaling.yarn_log_multiplier"}) {
    if (key != own_key) keys.allow_only(key, 0.0);
  }
  for (const char* key : {"rope.scaling.attn_factor", "rope.scaling.yarn_ext_factor"}) {
    if (key != own_key) keys.allow_only(key, 1.0);
  }
}

// GGUF has one set of names for all families. `family` says which parts there are.
TensorNames gguf_names(const TensorNames& family, bool fused_qkv, bool pairs_adjacent) {
  const auto if_has = [](std::string_view part, std::string_view name) { return part.empty() ? part : name; };
  return {.embedding = "token_embd.",
          .positions = "position_embd.",
          .final_norm = "output_norm.",
          .head = "output.",
          .layers = "blk.",
          .attention_norm = if_has(family.attention_norm, "attn_norm."),
          .qkv = fused_qkv ? "attn_qkv." : "",
          .q = "attn_q.",
          .k = "attn_k.",
          .v = "attn_v.",
          .q_norm = if_has(family.q_norm, "attn_q_norm."),
          .k_norm = if_has(family.k_norm, "attn_k_norm."),
          .output = "attn_output.",
          .attention_output_norm = if_has(family.attention_output_norm, "post_attention_norm."),
          .ffn_norm = if_has(family.ffn_norm, "ffn_norm."),
          .gate = family.gate == family.up ? "ffn_up." : "ffn_gate.",
          .up = "ffn_up.",
          .down = "ffn_down.",
          .ffn_output_norm = if_has(family.ffn_output_norm, "post_ffw_norm."),
          .layer_norm = family.layer_norm,
          .norms_span_heads = family.norms_span_heads,
          .pairs_adjacent = pairs_adjacent};
}

void divide_frequencies(const Keys& keys, Config& config) {
  const Json divisors = keys.values_of("rope_freqs.weight");
  if (divisors.is_null() || config.frequencies.empty()) return;
  std::vector<float>& frequencies = config.frequencies.front().values;
  if (divisors.size() != frequencies.size())
    fail("tensor rope_freqs.weight is [{}], but the model has {} rotary frequencies", divisors.size(),
         frequencies.size());
  for (size_t i = 0; i < divisors.size(); ++i) frequencies[i] /= divisors[i].get<float>();
}

}  // namespace

Architecture read_gguf_architecture(const Gguf& file) {
  const GgufFamily& family = find_family(file);
  const Keys keys(file, family.architecture);
  refuse_other_variants(keys, family.own_key);
  const size_t vocabulary = keys.rows_of("token_embd.weight");
  Json config = family.config(keys);
  config["model_type"] = family.model_type;
  config["vocab_size"] = vocabulary;
  config["tie_word_embeddings"] = true;  // unless the file has a head that differs

  Architecture architecture = read_architecture(JsonObject(config));
  const auto& layers = architecture.config.attention.layers;
  const auto first_attending = static_cast<size_t>(
      std::ranges::find(layers, Mixer::attention, &AttentionShape::Layer::mixer) - layers.begin());
  architecture.names = gguf_names(
      architecture.names, has_layer_tensor(file, first_attending, "attn_qkv.weight"), family.pairs_adjacent);
  if (family.rename != nullptr) family.rename(architecture);
  divide_frequencies(keys, architecture.config);
  return architecture;
}

bool is_of_draft_block(const Gguf& file, std::string_view tensor) {
  constexpr std::string_view start = "blk.";
  if (!tensor.starts_with(start)) return false;
  size_t block = 0;
  std::from_chars(tensor.data() + start.size(), tensor.data() + tensor.size(), block);
  const Keys keys(file, find_family(file).architecture);
  return block >= own_blocks(keys) && block < keys.size("block_count");
}

}  // namespace attn_run
