// CSV has no lists, so programs write whatever their language prints: pandas [' a', ' b'], `datasets`
// [' a' ' b'] and R c(" a", " b"). Each is respelled as JSON, and the JSON parser judges the result.
#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <string>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/utf8.h"
#include "fields.h"

namespace attn_run::batch {
namespace {

// `rest` starts after a backslash.
void respell_escape(std::string_view& rest, std::string& json) {
  const size_t digits = rest[0] == 'x' ? 2 : rest[0] == 'U' ? 8 : 0;
  int32_t code = 0;
  const char* end = rest.data() + std::min(1 + digits, rest.size());
  if (digits > 0 && std::from_chars(rest.data() + 1, end, code, 16).ptr == end) {
    json += code < 0x80 ? fmt::format("\\u{:04x}", code) : encode_character(code);
  } else {
    if (rest[0] != '\'') json += '\\';
    json += rest[0];
    end = rest.data() + 1;
  }
  rest.remove_prefix(static_cast<size_t>(end - rest.data()));
}

// `rest` starts after the opening quote.
void respell_string(std::string_view& rest, char quote, std::string& json) {
  if (json.ends_with('"')) json += ',';  // NumPy writes none
  json += '"';
  while (!rest.empty()) {
    const char byte = rest[0];
    rest.remove_prefix(1);
    if (byte == quote) return json.push_back('"');
    if (byte == '\\' && !rest.empty()) {
      respell_escape(rest, json);
    } else {
      if (byte == '"') json += '\\';
      json += byte;
    }
  }
}

std::string respell(std::string_view rest) {
  static constexpr std::pair<std::string_view, std::string_view> words[] = {
      {"None", "null"}, {"True", "true"}, {"False", "false"}, {"c(", "["},     {"list(", "["},
      {"(", "["},       {",)", "]"},      {")", "]"},         {"}\n {", "},{"}};
  std::string json;
  while (!rest.empty()) {
    const auto* word =
        std::ranges::find_if(words, [&](const auto& pair) { return rest.starts_with(pair.first); });
    const char byte = rest[0];
    rest.remove_prefix(word != std::end(words) ? word->first.size() : 1);
    if (word != std::end(words)) {
      json += word->second;
    } else if (byte == '\'' || byte == '"') {
      respell_string(rest, byte, json);
    } else if ((byte != ' ' && byte != '\n') || !json.ends_with('"')) {
      json += byte;
    }
  }
  return json;
}

std::optional<Json> parse_structure(std::string_view text) {
  if (!Json::accept(text)) return std::nullopt;
  Json value = parse_exact_json(text);
  return value.is_structured() ? std::optional(std::move(value)) : std::nullopt;
}

}  // namespace

std::optional<Json> parse_list_cell(std::string_view cell) {
  if (std::optional<Json> value = parse_structure(cell)) return value;
  // Without quotes, "(1)" is just text.
  if (cell.find_first_of("'\"") == cell.npos) return std::nullopt;
  return parse_structure(respell(cell));
}

}  // namespace attn_run::batch
