// Values as text, spelled as Python spells them.
#pragma once

#include <optional>

#include "value.h"

namespace attn_run::jinja {

// Python's str().
void print(const Value& value, Writer& out);
Text to_text(const Value& value, Workspace& workspace);

// The arguments of Python's json.dumps().
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view comma = ", ";
  std::string_view colon = ": ";
};

void print_json(const Value& value, const JsonStyle& style, Writer& out);

}  // namespace attn_run::jinja
