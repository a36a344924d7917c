#include "spelling.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace attn_run::schema {
namespace {

// Whether `a` becomes `b` by at most `edits` insertions, deletions, changes and swaps of neighbours.
bool within_edits(std::string_view a, std::string_view b, size_t edits) {
  const auto same = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return a.size() + b.size() <= edits;
  if (edits-- == 0) return false;
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return within_edits(a.substr(1), b, edits) || within_edits(a, b.substr(1), edits) ||
         within_edits(a.substr(1), b.substr(1), edits) ||
         (swapped && within_edits(a.substr(2), b.substr(2), edits));
}

// The keywords that restrict a value and could take this one.
std::vector<std::string_view> keywords_taking(const Json& value) {
  if (value.is_number()) {
    return {"minimum",   "maximum",  "exclusiveMinimum", "exclusiveMaximum", "multipleOf",    "minLength",
            "maxLength", "minItems", "maxItems",         "minProperties",    "maxProperties", "const"};
  }
  if (value.is_string()) return {"type", "pattern", "format", "const", "$ref"};
  if (value.is_array())
    return {"type", "enum", "required", "items", "prefixItems", "anyOf", "oneOf", "allOf"};
  if (value.is_boolean()) {
    return {"additionalProperties",
            "unevaluatedProperties",
            "additionalItems",
            "uniqueItems",
            "nullable",
            "exclusiveMinimum",
            "exclusiveMaximum",
            "const"};
  }
  return {
      "properties",   "additionalProperties", "patternProperties", "propertyNames", "unevaluatedProperties",
      "dependencies", "dependentRequired",    "dependentSchemas",  "items",         "additionalItems",
      "contains"};
}

}  // namespace

std::string bare_letters(std::string_view word) {
  std::string letters;
  for (const char byte : word) {
    if (std::string_view("$_-: ").find(byte) != std::string_view::npos) continue;
    letters += byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
  }
  return letters;
}

std::optional<std::string_view> near_miss(std::string_view word, const std::vector<std::string_view>& known) {
  const std::string letters = bare_letters(word);
  for (size_t edits = 0; edits <= 2; ++edits) {
    for (const std::string_view name : known) {
      // The shorter a name, the likelier that its neighbour is another word.
      const std::string wanted = bare_letters(name);
      const size_t allowed = wanted.size() < 4 ? 0 : wanted.size() < 9 ? 1 : 2;
      if (edits <= allowed && within_edits(letters, wanted, edits)) return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> meant_keyword(std::string_view unknown, const Json& value) {
  // Such a prefix marks an extension, or a keyword that was switched off.
  if (unknown.starts_with("x-") || unknown.starts_with('_') || unknown.starts_with('@') ||
      unknown.starts_with('/'))
    return std::nullopt;
  if (value.is_number() && unknown == "min") return "minimum";
  if (value.is_number() && unknown == "max") return "maximum";
  if (value.is_number() && bare_letters(unknown) == "minlen") return "minLength";
  if (value.is_number() && bare_letters(unknown) == "maxlen") return "maxLength";
  if (value.is_string() && unknown == "regex") return "pattern";
  return near_miss(unknown, keywords_taking(value));
}

}  // namespace attn_run::schema
