#pragma once

#include <string>
#include <string_view>

namespace attn_run::text {

// The rules of a byte-level BPE vocabulary, for files that do not hold them. GGUF names them in
// tokenizer.ggml.pre.
struct Dialect {
  std::string_view name;
  bool nfc = false;
  std::string_view digits = {};   // a rule that splits numbers first, as JSON
  std::string_view pattern = {};  // that splits words; empty for GPT-2's
  bool ignore_merges = false;
  bool add_bos = false;
};

// An Error that lists the names, if this is none of them.
const Dialect& dialect_named(std::string_view name);

// As a tokenizer.json would have them: a JSON object for parse_rules.
std::string byte_level_rules(const Dialect& dialect);

}  // namespace attn_run::text
