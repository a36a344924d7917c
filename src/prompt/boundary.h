#pragma once

#include <functional>

#include "attn_run/prompt/prompt.h"

namespace attn_run {

// Tokenizes a text from its start, as a prompt.
using EncodePrompt = std::function<std::vector<TokenId>(std::string_view text)>;

// Where `text` ends and each of `endings` begins, in tokens. See PromptBuilder::continue_with.
Continuations split_at_boundary(const Tokenizer& tokenizer, const EncodePrompt& encode, std::string_view text,
                                std::span<const std::string> endings, bool allow_special);

}  // namespace attn_run
