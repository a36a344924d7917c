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

// The answer with a space before it, if it would join the prompt's last word and the model has that token:
// "Mary" and " Mary" differ, and the first is seldom meant.
std::optional<TokenId> spaced_answer(const Tokenizer& tokenizer, const PatchPair& pair);

}  // namespace attn_run
