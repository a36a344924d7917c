// What `lens` and `patch` ask of a model: a prompt, its next token, and perhaps a wrong one to compare with.
// Their rows are averaged, so it is an Error if only some have a wrong answer.
#pragma once

#include <optional>
#include <vector>

#include "attn_run/model/model.h"

namespace attn_run {

struct Question {
  std::vector<TokenId> ids;
  std::optional<TokenId> answer = {};
  std::optional<TokenId> wrong = {};  // only beside an answer
};

// `row` may have the texts "answer" and "wrong", which must be one token each after the prompt. An Error
// shows the tokens that are at fault. Of several questions, each must have an answer.
void add_question(const Model& model, const PromptSpec& prompt, const Json& row,
                  std::vector<Question>& questions);

// Two prompts of one length, and the next tokens whose logits tell them apart.
struct PatchPair {
  std::vector<TokenId> clean;
  std::vector<TokenId> corrupt;
  TokenId answer = 0;
  std::optional<TokenId> wrong = {};
};

// From {"clean", "corrupt", "answer"} and perhaps "wrong", all raw text.
void add_pair(const Model& model, const Json& row, std::optional<bool> bos, std::vector<PatchPair>& pairs);

}  // namespace attn_run
