#pragma once

#include <map>
#include <string>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run::test {

struct GgufEntry {
  uint32_t encoding = 0;  // F32
  std::vector<size_t> shape;
  std::string bytes;
};

using GgufEntries = std::map<std::string, GgufEntry>;

GgufEntry f32_entry(std::vector<size_t> shape, const std::vector<float>& values);

// A GGUF file's content. Whole numbers are stored as i32, and others as f32.
std::string gguf_bytes(const Json& keys, const GgufEntries& tensors);

// The tokenizer keys of a fixture.
Json gguf_tokenizer_keys(std::string_view fixture_name);

// A fixture's tensors, named and arranged as GGUF has them for `architecture`. Those that need no
// rearranging keep their type.
GgufEntries gguf_tensors(std::string_view fixture_name, std::string_view architecture, size_t head_size);

}  // namespace attn_run::test
