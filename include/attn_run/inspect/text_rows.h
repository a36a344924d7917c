// The texts that experiments read. Text is raw, and only messages get the chat template.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "attn_run/model/model.h"

namespace attn_run {

inline constexpr std::array<std::string_view, 4> text_fields{"prompt", "text", "prompt_ids", "messages"};

// For RowOptions::needed: a table must have one of those.
std::vector<std::vector<std::string>> text_columns();

// From the first of a row's text_fields that is not empty.
PromptSpec row_prompt(Json row);

// An Error if they do not fit in the context.
std::vector<TokenId> text_ids(const Model& model, PromptSpec spec, std::optional<bool> bos);

}  // namespace attn_run
