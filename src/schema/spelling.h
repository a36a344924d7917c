// Validators ignore a keyword that they do not know, so a misspelt one silently restricts nothing.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run::schema {

// The keyword that an unknown one with this value was probably meant to be.
std::optional<std::string_view> meant_keyword(std::string_view unknown, const Json& value);

// The one of `known` that differs from `word` only in case, punctuation or a slip of the finger.
std::optional<std::string_view> near_miss(std::string_view word, const std::vector<std::string_view>& known);

// In lower case, without punctuation.
std::string bare_letters(std::string_view word);

}  // namespace attn_run::schema
