#pragma once

#include <string>
#include <vector>

#include "attn_run/jinja/template.h"

namespace attn_run::jinja {

struct Token {
  enum class Kind { text, open_output, open_block, close, name, string, number, symbol, end };

  Kind kind;
  std::string text;  // for a string, its value
  size_t line;
};

// Applies the whitespace rules and drops comments. The last token is `end`.
std::vector<Token> tokenize(std::string_view source, Dialect dialect);

[[noreturn]] void fail_at(size_t line, std::string_view message);

}  // namespace attn_run::jinja
