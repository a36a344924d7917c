#pragma once

#include <optional>
#include <vector>

#include "attn_run/model/model.h"

namespace attn_run {

// Two prompts of one length, and the two next tokens whose logits tell them apart.
struct PatchPair {
  std::vector<TokenId> clean;
  std::vector<TokenId> corrupt;
  TokenId answer = 0;
  TokenId wrong = 0;
};

// From {"clean", "corrupt", "answer", "wrong"}, all raw text. An Error shows the tokens that are at fault.
PatchPair parse_pair(const Model& model, const Json& row, std::optional<bool> bos);

// Whether the answer would join the prompt's last word, though the model has it as a word of its own too:
// "Mary" and " Mary" are different tokens, and the first is seldom meant.
bool answer_lacks_space(const Tokenizer& tokenizer, const PatchPair& pair);

}  // namespace attn_run
