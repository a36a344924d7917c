#include "gguf_writer.h"

#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>

#include "attn_run/formats/safetensors.h"
#include "support/files.h"

namespace attn_run::test {
namespace {

template <class T>
std::string stored(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string text(const std::string& value) { return stored<uint64_t>(value.size()) + value; }

uint32_t type_of(const Json& value) {
  if (value.is_array()) return 9;
  if (value.is_string()) return 8;
  if (value.is_boolean()) return 7;
  return value.is_number_float() ? 6 : 5;
}

std::string encoded(const Json& value) {
  if (value.is_string()) return text(value);
  if (value.is_boolean()) return stored<bool>(value);
  if (value.is_number()) return value.is_number_float() ? stored<float>(value) : stored<int32_t>(value);
  std::string bytes = stored(type_of(value.front())) + stored<uint64_t>(value.size());
  for (const Json& element : value) bytes += encoded(element);
  return bytes;
}

void align(std::string& bytes) { bytes.resize((bytes.size() + 31) / 32 * 32); }

std::string gguf_name(std::string name, bool norms_follow) {
  // clang-format off
  const std::vector<std::pair<std::string, std::string>> changes{
      {"model.norm", "output_norm"}, {"model.", ""}, {"transformer.h.", "blk."}, {"transformer.", ""},
      {"gpt_neox.", ""}, {"layers.", "blk."}, {"lm_head", "output"}, {"embed_out", "output"},
      {"wte", "token_embd"}, {"embed_in", "token_embd"}, {"embed_tokens", "token_embd"},
      {"wpe", "position_embd"}, {"ln_f", "output_norm"}, {"final_layer_norm", "output_norm"},
      {"ln_1", "attn_norm"}, {"input_layernorm", "attn_norm"}, {"ln_2", "ffn_norm"},
      {"post_attention_layernorm", norms_follow ? "post_attention_norm" : "ffn_norm"},
      {"pre_feedforward_layernorm", "ffn_norm"}, {"post_feedforward_layernorm", "post_ffw_norm"},
      {"attn.c_attn", "attn_qkv"}, {"attn.c_proj", "attn_output"}, {"mlp.c_fc", "ffn_up"},
      {"mlp.c_proj", "ffn_down"}, {"attention.query_key_value", "attn_qkv"}, {"attention.dense", "attn_output"},
      {"mlp.dense_h_to_4h", "ffn_up"}, {"mlp.dense_4h_to_h", "ffn_down"},
      {"embedding_norm", "token_embd_norm"}, {"operator_norm", "attn_norm"}, {".conv.", ".shortconv."},
      {"self_attn.out_proj", "attn_output"}, {"layernorm", "norm"}, {"feed_forward.w1", "ffn_gate"},
      {"feed_forward.w2", "ffn_down"}, {"feed_forward.w3", "ffn_up"}, {"linear_attn.", "ssm_"},
      {"ssm_in_proj_qkv", "attn_qkv"}, {"ssm_in_proj_z", "attn_gate"}, {"in_proj_b", "beta"},
      {"in_proj_a", "alpha"}, {"A_log", "a"}, {"dt_bias", "dt.bias"},
      {"gate_up", "up"}, {"o_proj", "output"}, {"_proj", ""}, {"self_attn.", "attn_"}, {"mlp.", "ffn_"}};
  // clang-format on
  for (const auto& [from, to] : changes) {
    if (from == "_proj" && name.find("shortconv") != std::string::npos) continue;
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

// In the qwen3_5 fixture, the last `6 * size` of `count` places are value heads, three to each of two key
// heads. Gives the place that `at` had there, now that the key heads take turns.
size_t before_interleaving(size_t at, size_t count, size_t size) {
  const size_t first = count - 6 * size;
  if (at < first) return at;
  const size_t head = (at - first) / size;
  return first + (head % 2 * 3 + head / 2) * size + (at - first) % size;
}

GgufEntry rearranged(const std::string& name, const Tensor& tensor, std::string_view architecture,
                     size_t head) {
  std::vector<float> values(tensor.bytes.size() / size_of(tensor.type));
  widen(tensor.type, tensor.bytes, values);
  const size_t rows = tensor.shape[0];
  const size_t columns = values.size() / rows;
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  const auto gather = [&](std::vector<size_t> shape, const std::function<float(size_t, size_t)>& value_at) {
    std::vector<float> result;
    for (size_t row = 0; row < shape[0]; ++row) {
      for (size_t column = 0; column < values.size() / shape[0]; ++column)
        result.push_back(value_at(row, column));
    }
    return f32_entry(std::move(shape), result);
  };
  const auto at = [&](size_t row, size_t column) { return values[row * columns + column]; };

  if (architecture == "gpt2" && has("blk.") && columns > 1)
    return gather({columns, rows}, [&](size_t row, size_t column) { return at(column, row); });
  if (has("shortconv.conv.")) return gather({rows, columns}, at);
  if (has("ssm_out.")) {
    return gather(tensor.shape, [&](size_t row, size_t column) {
      return at(row, before_interleaving(column, columns, 10));
    });
  }
  if (architecture == "qwen35" && !has("norm.") && (has("ssm_") || has("attn_qkv.") || has("attn_gate."))) {
    return gather(columns == 1 ? tensor.shape : std::vector{rows, columns}, [&](size_t row, size_t column) {
      const float value = at(before_interleaving(row, rows, rows == 6 ? 1 : 10), column);
      return name.ends_with("ssm_a") ? -std::exp(value) : value;
    });
  }
  if ((architecture.starts_with("gemma") || architecture == "qwen35") && has("norm.") && !has("ssm_"))
    return gather(tensor.shape, [&](size_t row, size_t column) { return at(row, column) + 1; });
  const bool interleaves = architecture == "llama" || architecture == "smollm3" || architecture == "granite";
  if (interleaves && (has("attn_q.") || has("attn_k."))) {
    return gather(tensor.shape, [&](size_t row, size_t column) {
      return at(row / head * head + row % 2 * head / 2 + row % head / 2, column);
    });
  }
  if (architecture == "gptneox" && has("attn_qkv.")) {
    return gather(tensor.shape, [&, third = rows / 3](size_t row, size_t column) {
      return at((row % third / head * 3 + row / third) * head + row % head, column);
    });
  }
  const std::map<DType, uint32_t> encodings{{DType::f32, 0}, {DType::f16, 1}, {DType::bf16, 30}};
  return {encodings.at(tensor.type),
          tensor.shape,
          {reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()}};
}

}  // namespace

GgufEntry f32_entry(std::vector<size_t> shape, const std::vector<float>& values) {
  return {0, std::move(shape), {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
}

std::string gguf_bytes(const Json& keys, const GgufEntries& tensors) {
  std::string header = "GGUF" + stored(3U) + stored<uint64_t>(tensors.size()) + stored<uint64_t>(keys.size());
  for (const auto& [key, value] : keys.items()) header += text(key) + stored(type_of(value)) + encoded(value);
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    align(data);
    header += text(name) + stored<uint32_t>(tensor.shape.size());
    for (size_t i = tensor.shape.size(); i-- > 0;) header += stored<uint64_t>(tensor.shape[i]);
    header += stored(tensor.encoding) + stored<uint64_t>(data.size());
    data += tensor.bytes;
  }
  align(header);
  return header + data;
}

Json gguf_tokenizer_keys(std::string_view fixture_name) {
  const Json model = read_json(fixture(fixture_name) / "tokenizer.json")["model"];
  Json keys{{"tokenizer.ggml.model", "gpt2"},
            {"tokenizer.ggml.pre", "gpt-2"},
            {"tokenizer.ggml.bos_token_id", 0},
            {"tokenizer.ggml.eos_token_id", 0}};
  for (const auto& [token, id] : model["vocab"].items()) {
    keys["tokenizer.ggml.tokens"][id.get<size_t>()] = token;
    keys["tokenizer.ggml.token_type"][id.get<size_t>()] = token.starts_with("<|") ? 3 : 1;
  }
  for (const Json& pair : model["merges"])
    keys["tokenizer.ggml.merges"].push_back(pair[0].get<std::string>() + " " + pair[1].get<std::string>());
  return keys;
}

GgufEntries gguf_tensors(std::string_view fixture_name, std::string_view architecture, size_t head_size) {
  GgufEntries entries;
  for (const auto& file : std::filesystem::directory_iterator(fixture(fixture_name))) {
    if (!file.path().filename().string().starts_with("model") || file.path().extension() != ".safetensors")
      continue;
    const Safetensors shard = open_safetensors(file);
    for (const auto& [name, tensor] : shard.tensors) {
      const std::string renamed = gguf_name(
          name, architecture.starts_with("gemma") || architecture == "olmo2" || architecture == "qwen35");
      entries[renamed] = rearranged(renamed, tensor, architecture, head_size);
    }
  }
  return entries;
}

}  // namespace attn_run::test
