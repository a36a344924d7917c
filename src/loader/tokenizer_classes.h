#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "attn_run/base/json_object.h"

namespace attn_run {

// What a tokenizer class of transformers assumes where the files are silent, and what it insists on.
struct TokenizerClass {
  std::string_view name;
  std::string_view roles = "{}";  // JSON
  std::string_view dialect = {};  // of a byte-level BPE: see Tokenizer::from_merges
  // For an encoder's class: its kind of model, and its frames as roles and the texts A and B. ":1" is a type.
  std::string_view model = {};
  std::string_view single = {};
  std::string_view pair = {};

  bool is_encoders() const { return !model.empty(); }
};

// The class that the files name, or else that of the model's type. It has no name if we do not know it.
TokenizerClass tokenizer_class(std::string_view named, std::string_view model_type);

// From config.json.
bool has_encoder(const JsonObject& config);

// The token that has a role, such as "cls_token".
using TokenOfRole = std::function<std::string(const std::string& role)>;

// A post-processor, from frames as TokenizerClass has them.
Json template_processor(std::string_view single, std::string_view pair, const TokenOfRole& token_of);

// transformers takes only the vocabulary and the Precompiled table from an encoder's tokenizer.json, and
// builds the rules from tokenizer_config.json. This does the same to `file`.
void rebuild_rules(const TokenizerClass& kind, const JsonObject& settings, const TokenOfRole& token_of,
                   Json& file);

}  // namespace attn_run
