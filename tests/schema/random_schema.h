// Seeded random schemas, and a validator that shares nothing with the matcher.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>

#include "attn_run/base/hash.h"
#include "attn_run/base/json.h"

namespace attn_run::test {

inline bool has_type(const Json& value, const Json& name) {
  if (name.is_array())
    return std::ranges::any_of(name, [&](const Json& one) { return has_type(value, one); });
  if (name == "integer") return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
  return name == value.type_name();
}

inline bool same_value(const Json& a, const Json& b) { return nlohmann::json(a) == nlohmann::json(b); }

inline bool validates(const Json& value, const Json& schema, const Json& root);

inline bool within(long double number, const Json& schema, const char* low, const char* high) {
  return number >= schema.value(low, -HUGE_VAL) && number <= schema.value(high, HUGE_VAL);
}

// The random patterns mean the same for bytes as for characters.
inline bool has_match(const std::string& text, const std::string& pattern) {
  static std::map<std::string, std::regex> compiled;
  return std::regex_search(text, compiled.try_emplace(pattern, pattern).first->second);
}

// A long double holds each 64-bit integer, and the random steps are exact in binary.
inline bool number_validates(long double number, const Json& schema) {
  return within(number, schema, "minimum", "maximum") &&
         number > schema.value("exclusiveMinimum", -HUGE_VAL) &&
         number < schema.value("exclusiveMaximum", HUGE_VAL) &&
         (!schema.contains("multipleOf") || std::fmod(number, schema["multipleOf"].get<double>()) == 0);
}

inline bool string_validates(const std::string& text, const Json& schema) {
  const auto length = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  return within(static_cast<double>(length), schema, "minLength", "maxLength") &&
         has_match(text, schema.value("pattern", ""));
}

inline bool array_validates(const Json& array, const Json& schema, const Json& root) {
  bool valid = within(static_cast<double>(array.size()), schema, "minItems", "maxItems");
  const Json first = schema.value("prefixItems", Json::array());
  for (size_t index = 0; index < array.size(); ++index) {
    valid &= validates(array[index], index < first.size() ? first[index] : schema.value("items", Json(true)),
                       root);
    for (size_t other = 0; other < index && schema.contains("uniqueItems"); ++other)
      valid &= !same_value(array[index], array[other]);
  }
  return valid;
}

inline bool object_validates(const Json& object, const Json& schema, const Json& root) {
  bool valid = within(static_cast<double>(object.size()), schema, "minProperties", "maxProperties");
  for (const Json& name : schema.value("required", Json::array()))
    valid &= object.contains(name.get<std::string>());
  const Json listed = schema.value("properties", Json::object());
  const Json patterned = schema.value("patternProperties", Json::object());
  for (const auto& [name, member] : object.get_ref<const Json::object_t&>()) {
    std::vector<Json> rules;
    if (listed.contains(name)) rules.push_back(listed[name]);
    for (const auto& [pattern, rule] : patterned.get_ref<const Json::object_t&>()) {
      if (has_match(name, pattern)) rules.push_back(rule);
    }
    if (rules.empty()) rules.push_back(schema.value("additionalProperties", Json(true)));
    for (const Json& rule : rules) valid &= validates(member, rule, root);
    valid &= validates(name, schema.value("propertyNames", Json(true)), root);
  }
  return valid;
}

inline bool validates(const Json& value, const Json& schema, const Json& root) {
  if (schema.is_boolean()) return schema.get<bool>();
  bool valid = true;
  for (const auto& [keyword, rule] : schema.get_ref<const Json::object_t&>()) {
    if (keyword == "type") valid &= has_type(value, rule);
    if (keyword == "const") valid &= same_value(value, rule);
    if (keyword == "enum")
      valid &= std::ranges::any_of(rule, [&](const Json& one) { return same_value(value, one); });
    if (keyword == "anyOf")
      valid &= std::ranges::any_of(rule, [&](const Json& one) { return validates(value, one, root); });
    const auto passes = [&](const Json& one) { return validates(value, one, root); };
    if (keyword == "allOf") valid &= std::ranges::all_of(rule, passes);
    if (keyword == "oneOf") valid &= std::ranges::count_if(rule, passes) == 1;
    if (keyword == "not") valid &= !passes(rule);
    if (keyword == "if") valid &= passes(schema.value(passes(rule) ? "then" : "else", Json(true)));
    if (keyword == "$ref")
      valid &= validates(value, root.at(Json::json_pointer(rule.get<std::string>().substr(1))), root);
  }
  if (value.is_number()) return valid && number_validates(value.get<long double>(), schema);
  if (value.is_string()) return valid && string_validates(value.get<std::string>(), schema);
  if (value.is_array()) return valid && array_validates(value, schema, root);
  return valid && (!value.is_object() || object_validates(value, schema, root));
}

class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  int below(size_t count) { return static_cast<int>(random_bits(seed_, rolls_++) % count); }
  bool one_in(size_t count) { return below(count) == 0; }
  Json pick(const Json& options) { return options[static_cast<size_t>(below(options.size()))]; }

 private:
  uint64_t seed_;
  uint64_t rolls_ = 0;
};

// Keywords are mixed freely, so that they often meet and sometimes contradict each other.
// `may_refer` is false where a $ref could lead back to itself without entering a value.
inline Json random_schema(Dice& dice, int depth, bool may_refer) {
  static const Json names = Json::parse(R"(["a", "ab", "b", "", "é\"\n"])");
  static const Json values = Json::parse(
      R"([null, true, 0, 1, 12, -3, 1.5, "", "a", "abab", "é歪\\", [], [1, "a"], {}, {"a": 1}, {"b": [0], "a": "a"}])");
  static const Json types = Json::parse(R"(["string", "integer", "number", "array", "object", "object",
      ["string", "null"], ["integer", "boolean", "array"], ["object", "string"]])");
  static const Json patterns = {"^a", "^[ab]{1,2}$", "^(ab)*$", "^(?!ab)[a-e]*$", "a|e"};
  if (dice.one_in(15)) return !dice.one_in(3);
  Json schema = Json::object();
  if (!dice.one_in(3)) schema["type"] = dice.pick(types);
  const auto maybe = [&](const char* keyword, size_t odds, auto make) {
    if (dice.one_in(odds)) schema[keyword] = make();
  };
  const auto list_of = [&](auto make) {
    Json list = Json::array();
    for (int count = 1 + dice.below(4); count > 0; --count) list.push_back(make());
    return list;
  };
  const auto inner = [&] { return random_schema(dice, depth - 1, true); };
  if (has_type(0, schema.value("type", Json()))) {
    maybe("exclusiveMinimum", 4, [&] { return dice.below(9) / 4.0 - 1; });
    maybe("exclusiveMaximum", 4, [&] { return dice.below(12); });
    maybe("multipleOf", 4, [&] { return dice.pick({0.25, 2, 3}); });
    maybe("minimum", 2, [&] { return dice.below(300) - 200; });
    maybe("maximum", 2, [&] { return dice.below(3000) / 2.0 - 100; });
  }
  maybe("minLength", 4, [&] { return dice.below(20); });
  maybe("maxLength", 3, [&] { return dice.below(30); });
  maybe("minItems", 4, [&] { return dice.below(3); });
  maybe("maxItems", 3, [&] { return dice.below(20); });
  maybe("pattern", 5, [&] { return dice.pick(patterns); });
  maybe("uniqueItems", 3, [&] { return true; });
  maybe("minProperties", 8, [&] { return dice.below(3); });
  maybe("maxProperties", 8, [&] { return 1 + dice.below(3); });
  maybe("propertyNames", 12, [&] { return Json{{"pattern", dice.pick(patterns)}}; });
  maybe("enum", 8, [&] { return list_of([&] { return dice.pick(values); }); });
  maybe("const", 25, [&] { return dice.pick(values); });
  maybe("required", 3, [&] { return list_of([&] { return dice.pick(names); }); });
  if (may_refer) maybe("$ref", 8, [&] { return dice.pick({"#", "#/$defs/shared"}); });
  if (depth == 0) return schema;
  maybe("items", 2, inner);
  maybe("additionalProperties", 3, inner);
  maybe("prefixItems", 6, [&] { return list_of(inner); });
  maybe("patternProperties", 6, [&] { return Json{{dice.pick(patterns).get<std::string>(), inner()}}; });
  const auto beside = [&] { return random_schema(dice, depth - 1, may_refer); };
  for (const char* keyword : {"anyOf", "oneOf"}) maybe(keyword, 6, [&] { return list_of(beside); });
  maybe("allOf", 12, [&] { return Json::array({beside()}); });
  for (const char* keyword : {"not", "if"}) maybe(keyword, 10, beside);
  if (schema.contains("if")) schema[dice.one_in(2) ? "then" : "else"] = beside();
  for (int count = dice.below(4); count > 0; --count)
    schema["properties"][dice.pick(names).get<std::string>()] = inner();
  return schema;
}

inline Json random_schema(Dice& dice) {
  Json schema = random_schema(dice, 2, false);
  if (schema.is_object()) schema["$defs"]["shared"] = random_schema(dice, 1, false);
  return schema;
}

}  // namespace attn_run::test
