#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "steps.h"

namespace attn_run::text {

// How tokens become text again.
struct Decoding {
  // What the start of a text loses, to undo a prepended space.
  enum class Start { kept, one_space, first_token_spaces };

  bool joins_with_spaces = false;
  std::vector<Replace> replacements;
  bool byte_alphabet = false;
  bool byte_tokens = false;  // <0x0A> is one byte
  Start start = Start::kept;
};

struct Rules {
  std::vector<Step> normalizer;
  std::vector<Step> pre_tokenizer;
  Decoding decoding;
};

// From a JSON object with the `normalizer`, `pre_tokenizer` and `decoder` of a tokenizer.json.
Rules parse_rules(std::string_view json);

}  // namespace attn_run::text
