// The fixtures as GGUF files.
#pragma once

#include <nlohmann/json.hpp>
#include <numbers>

#include "attn_run/loader/loader.h"
#include "gguf_writer.h"
#include "support/files.h"

namespace attn_run::test {

// A fixture as GGUF describes it.
struct Twin {
  std::string architecture;
  size_t head_size;
  std::string keys;                   // after the architecture's name
  std::string config_changes = "{}";  // for settings that GGUF cannot hold
};

inline const std::map<std::string, Twin> twins{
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
    {"qwen3_5",
     {"qwen35", 24,
      R"({"block_count": 5, "embedding_length": 40, "attention.head_count": 4, "feed_forward_length": 35,
          "attention.head_count_kv": 2, "attention.key_length": 24, "rope.freq_base": 500.0,
          "rope.dimension_count": 6, "ssm.conv_kernel": 4, "ssm.state_size": 12, "ssm.group_count": 2,
          "ssm.time_step_rank": 6, "ssm.inner_size": 60})"}},
    {"lfm2",
     {"lfm2", 12,
      R"({"block_count": 4, "embedding_length": 72, "attention.head_count": 6, "feed_forward_length": 35,
          "attention.head_count_kv": [0, 2, 2, 0], "attention.layer_norm_rms_epsilon": 1e-4,
          "rope.freq_base": 1e6, "shortconv.l_cache": 3})"}},
    {"smollm3",
     {"smollm3", 16,
      R"({"block_count": 4, "embedding_length": 32, "attention.head_count": 2, "feed_forward_length": 35,
          "attention.head_count_kv": 1, "rope.freq_base": 2e6})"}},
    {"granite",
     {"granite", 20,
      R"({"block_count": 2, "embedding_length": 40, "attention.head_count": 2, "feed_forward_length": 45,
          "attention.head_count_kv": [1, 1], "rope.freq_base": 5e3, "embedding_scale": 6.0,
          "attention.scale": 0.125, "residual_scale": 0.25, "logit_scale": 0.75})"}},
    {"phi3",
     {"phi3", 16,
      R"({"block_count": 2, "embedding_length": 32, "attention.head_count": 2, "feed_forward_length": 45,
          "attention.head_count_kv": 1, "attention.sliding_window": 50, "rope.dimension_count": 12,
          "rope.scaling.original_context_length": 66, "rope.scaling.attn_factor": 1.25})",
      R"({"rope_parameters": {"attention_factor": 1.25}})"}},
    {"olmo2",
     {"olmo2", 16,
      R"({"block_count": 2, "embedding_length": 32, "attention.head_count": 2, "feed_forward_length": 45,
          "attention.layer_norm_rms_epsilon": 1e-2, "rope.freq_base": 5e5})"}},
    {"gemma2",
     {"gemma2", 24,
      R"({"block_count": 2, "embedding_length": 32, "attention.head_count": 2, "feed_forward_length": 45,
          "attention.head_count_kv": 1, "attention.key_length": 24, "attention.sliding_window": 12,
          "attn_logit_softcapping": 4.0, "final_logit_softcapping": 15.0})",
      R"({"query_pre_attn_scalar": 24})"}},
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
    if (name == "phi3") {
      tensors["rope_factors_short.weight"] = f32_entry({6}, {1, 1, 1.25, 1.5, 2, 2.5});
      tensors["rope_factors_long.weight"] = f32_entry({6}, {1.5, 2, 4, 8, 16, 32});
    }
    if (name == "llama3") {
      // Only the first pair is fast enough to be blended.
      const float kept = (16 / (2 * std::numbers::pi_v<float>)-1) / 3;
      std::vector<float> divisors(12, 8);
      divisors[0] = 1 / (kept + (1 - kept) / 8);
      tensors["rope_freqs.weight"] = f32_entry({12}, divisors);
    }
  }

  std::string bytes() const { return gguf_bytes(keys, tensors); }
  std::string path() const { return folder.write("no extension", bytes()); }
  Model load() const { return load_model(path()); }

  Json keys;
  GgufEntries tensors;
  TempFolder folder;
};

}  // namespace attn_run::test
