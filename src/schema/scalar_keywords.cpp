#include "scalar_keywords.h"

#include <array>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "spelling.h"

namespace attn_run::schema {
namespace {

bool is_set(const Json& schema, const char* keyword) {
  const Json* value = find_keyword(schema, keyword);
  return value != nullptr && *value == true;
}

Types type_named(const Json& name) {
  constexpr std::array<std::pair<std::string_view, Types>, 7> names = {{{"null", type::null},
                                                                        {"boolean", type::boolean},
                                                                        {"integer", type::integer},
                                                                        {"number", type::number},
                                                                        {"string", type::string},
                                                                        {"array", type::array},
                                                                        {"object", type::object}}};
  for (const auto& [text, types] : names) {
    if (name.is_string() && name.get_ref<const std::string&>() == text) return types;
  }
  fail("\"type\" is {}, but must be string, integer, number, boolean, null, array or object", excerpt(name));
}

Types read_types(const Json& schema, const Json& value) {
  Types types = is_set(schema, "nullable") ? type::null : 0;
  if (!value.is_array()) return types | type_named(value);
  for (const Json& name : value) types |= type_named(name);
  return types;
}

bool read_bound(const Json& schema, std::string_view keyword, const Json& value, Rule& rule) {
  const bool is_low = keyword == "minimum" || keyword == "exclusiveMinimum";
  if (!is_low && keyword != "maximum" && keyword != "exclusiveMaximum") return false;
  // In draft 4, exclusiveMinimum is a flag on minimum.
  const bool named_exclusive = keyword.starts_with("exclusive");
  if (named_exclusive && value.is_boolean()) return true;
  expect(value.is_number(), keyword, value, "a number");
  Bound bound = value.get<Bound>();
  if (named_exclusive || is_set(schema, is_low ? "exclusiveMinimum" : "exclusiveMaximum"))
    bound = is_low ? just_above(bound) : just_below(bound);
  rule.limits.value = rule.limits.value & (is_low ? Interval{bound, endless} : Interval{-endless, bound});
  rule.implied |= type::number;
  return true;
}

bool read_count(std::string_view keyword, const Json& value, Rule& rule) {
  if (!keyword.starts_with("min") && !keyword.starts_with("max")) return false;
  const auto read = [&](std::string_view noun, Interval& count, Types types) {
    if (keyword.substr(3) != noun) return false;
    expect(type_of(value) == type::integer && value.get<Bound>() >= 0, keyword, value,
           "a whole number from 0");
    (keyword.starts_with("min") ? count.low : count.high) = value.get<Bound>();
    rule.implied |= types;
    return true;
  };
  return read("Length", rule.limits.length, type::string) ||
         read("Items", rule.limits.item_count, type::array) ||
         read("Properties", rule.limits.property_count, type::object);
}

void read_step(const Json& value, Rule& rule) {
  const Fixed step = value.is_number() ? exactly(value.get<Bound>()).value_or(0) : 0;
  expect(step > 0, "multipleOf", value, "a number above 0 and below 1e19, with at most 18 decimals");
  rule.steps.push_back({step});
  rule.implied |= type::number;
}

// A format that we do not know is an annotation, as it is to validators.
void read_format(const Json& schema, const std::string& name, Rule& rule) {
  PatternPointer format = find_format(name);
  // Pydantic's HttpUrl wants http or https, but shows only by this length.
  const Json* longest = find_keyword(schema, "maxLength");
  if (name == "uri" && longest != nullptr && *longest == 2083) format = find_format("http-url");
  if (!format) {
    const std::string letters = bare_letters(name);
    const std::optional<std::string_view> meant = letters == "url"    ? "uri"
                                                  : letters == "guid" ? "uuid"
                                                                      : near_miss(name, format_names());
    if (!meant) return;
    if (letters != "url" && letters != "guid" && letters != bare_letters(*meant))
      fail("\"format\" is {}, which restricts nothing. Did you mean \"{}\"?", excerpt(name), *meant);
    // Another spelling leaves no doubt about what is wanted, though a validator would take any string.
    format = std::make_shared<const Pattern>(
        [known = find_format(*meant)](Reading reading) {
          return reading == Reading::all ? *known->automaton(reading) : complement(automaton_of({}));
        },
        find_format(*meant)->longest());
  }
  rule.patterns.push_back({std::move(format)});
  rule.implied |= type::string;
}

}  // namespace

void expect(bool holds, std::string_view keyword, const Json& value, std::string_view expected) {
  if (!holds) fail("\"{}\" is {}, but must be {}", keyword, excerpt(value), expected);
}

const Json* find_keyword(const Json& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  return found == schema.end() ? nullptr : &*found;
}

bool ScalarKeywords::read(const Json& schema, std::string_view keyword, const Json& value, Rule& rule) {
  if (keyword == "type") {
    rule.limits.types &= read_types(schema, value);
  } else if (keyword == "multipleOf") {
    read_step(value, rule);
  } else if (keyword == "pattern") {
    expect(value.is_string(), keyword, value, "a regular expression");
    rule.patterns.push_back({pattern(value.get_ref<const std::string&>())});
    rule.implied |= type::string;
  } else if (keyword == "format") {
    expect(value.is_string(), keyword, value, "a name such as \"date\"");
    read_format(schema, value.get_ref<const std::string&>(), rule);
  } else if (keyword == "uniqueItems" || keyword == "nullable") {
    expect(value.is_boolean(), keyword, value, "true or false");
    if (keyword == "nullable" || value == false) return true;
    rule.unique = true;
    rule.implied |= type::array;
  } else {
    return read_bound(schema, keyword, value, rule) || read_count(keyword, value, rule);
  }
  return true;
}

PatternPointer ScalarKeywords::pattern(const std::string& text) {
  PatternPointer& known = patterns_[text];
  if (known) return known;
  const std::string name = "the pattern " + excerpt(text);
  // A syntax tree is large, so it is checked now and made again when it is needed.
  in_context(name, [&] { return parse_regex(text); });
  known = std::make_shared<const Pattern>([name, text, steps = steps_](Reading reading) {
    return in_context(name, [&] { return determinize(parse_regex(text), Match::anywhere, reading, *steps); });
  });
  return known;
}

}  // namespace attn_run::schema
