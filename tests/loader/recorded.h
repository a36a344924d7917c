#pragma once

#include <cstring>

#include "attn_run/formats/safetensors.h"
#include "support/decoding.h"
#include "support/files.h"

namespace attn_run::test {

// What PyTorch computed for a fixture; see tools/make_fixtures.py.
struct Recorded {
  explicit Recorded(const std::string& name) {
    const Safetensors file = open_safetensors(fixture(name) / "expected.safetensors");
    const auto read = [&](const char* tensor, auto& values) {
      const Bytes bytes = file.tensors.at(tensor).bytes;
      values.resize(bytes.size() / 4);
      std::memcpy(values.data(), bytes.data(), bytes.size());
    };
    read("token_ids", tokens);
    read("logits", logits);
    read("queries", queries);
    read("attention", attention);
  }

  Tokens tokens;
  Values logits;  // [tokens, vocabulary]
  std::vector<uint32_t> queries;
  Values attention;  // [layers, heads, queries, tokens]
};

// Logits have a deviation near 2, and two f32 implementations differ in about their sixth digit.
inline constexpr double logit_tolerance = 2e-4;

inline const std::vector<std::string> fixture_names{
    "gpt2",  "gpt_neox", "llama",  "llama3",   "mistral",
    "qwen2", "qwen3",    "gemma3", "original", "original_norm_first"};

}  // namespace attn_run::test
