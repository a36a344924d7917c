#pragma once

#include <cstring>

#include "attn_run/formats/safetensors.h"
#include "support/decoding.h"
#include "support/files.h"

namespace attn_run::test {

template <class T>
void read_recorded(const Safetensors& file, const char* tensor, std::vector<T>& values) {
  const Bytes bytes = file.tensors.at(tensor).bytes;
  values.resize(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
}

// What PyTorch computed for a fixture; see tools/make_fixtures.py.
struct Recorded {
  explicit Recorded(const std::string& name) {
    const Safetensors file = open_safetensors(fixture(name) / "expected.safetensors");
    read_recorded(file, "token_ids", tokens);
    read_recorded(file, "logits", logits);
    read_recorded(file, "queries", queries);
    read_recorded(file, "attention", attention);
  }

  Tokens tokens;
  Values logits;  // [tokens, vocabulary]
  std::vector<uint32_t> queries;
  Values attention;  // [layers, heads, queries, tokens]
};

// Logits have a deviation near 2, and two f32 implementations differ in about their sixth digit.
inline constexpr double logit_tolerance = 2e-4;

inline const std::vector<std::string> fixture_names{"gpt2",
                                                    "gpt_neox",
                                                    "llama",
                                                    "llama3",
                                                    "mistral",
                                                    "qwen2",
                                                    "qwen3",
                                                    "gemma3",
                                                    "gpt_neo",
                                                    "smollm3",
                                                    "granite",
                                                    "granite4",
                                                    "phi3",
                                                    "olmo2",
                                                    "gemma2",
                                                    "lfm2",
                                                    "qwen3_5",
                                                    "original",
                                                    "original_norm_first"};

}  // namespace attn_run::test
