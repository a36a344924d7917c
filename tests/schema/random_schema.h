// Seeded random schemas, and a validator that shares nothing with the matcher.
#pragma once

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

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

inline bool validates(const Json& value, const Json& schema, const Json& root) {
  if (schema.is_boolean()) return schema.get<bool>();
  bool valid = true;
  const auto check_range = [&](double number, const char* low, const char* high) {
    valid &= number >= schema.value(low, -HUGE_VAL) && number <= schema.value(high, HUGE_VAL);
  };
  for (const auto& [keyword, rule] : schema.get_ref<const Json::object_t&>()) {
    if (keyword == "type") valid &= has_type(value, rule);
    if (keyword == "const") valid &= same_value(value, rule);
    if (keyword == "enum")
      valid &= std::ranges::any_of(rule, [&](const Json& one) { return same_value(value, one); });
    if (keyword == "anyOf")
      valid &= std::ranges::any_of(rule, [&](const Json& one) { return validates(value, one, root); });
    if (keyword == "$ref")
      valid &= validates(value, root.at(Json::json_pointer(rule.get<std::string>().substr(1))), root);
  }
  if (value.is_number()) check_range(value.get<double>(), "minimum", "maximum");
  if (value.is_string()) {
    const auto length =
        std::ranges::count_if(value.get<std::string>(), [](char byte) { return (byte & 0xC0) != 0x80; });
    check_range(static_cast<double>(length), "minLength", "maxLength");
  }
  if (value.is_array()) {
    check_range(static_cast<double>(value.size()), "minItems", "maxItems");
    for (const Json& item : value)
      valid &= !schema.contains("items") || validates(item, schema["items"], root);
  }
  if (value.is_object()) {
    for (const Json& name : schema.value("required", Json::array()))
      valid &= value.contains(name.get<std::string>());
    const Json listed = schema.value("properties", Json::object());
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      valid &= validates(
          member, listed.contains(name) ? listed[name] : schema.value("additionalProperties", Json(true)),
          root);
    }
  }
  return valid;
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
  if (has_type(0, schema.value("type", Json())) && schema["type"] != "number") {
    maybe("minimum", 2, [&] { return dice.below(300) - 200; });
    maybe("maximum", 2, [&] { return dice.below(3000) / 2.0 - 100; });
  }
  maybe("minLength", 4, [&] { return dice.below(20); });
  maybe("maxLength", 3, [&] { return dice.below(30); });
  maybe("minItems", 4, [&] { return dice.below(3); });
  maybe("maxItems", 3, [&] { return dice.below(20); });
  maybe("enum", 8, [&] { return list_of([&] { return dice.pick(values); }); });
  maybe("const", 25, [&] { return dice.pick(values); });
  maybe("required", 3, [&] { return list_of([&] { return dice.pick(names); }); });
  if (may_refer) maybe("$ref", 8, [&] { return dice.pick({"#", "#/$defs/shared"}); });
  if (depth == 0) return schema;
  maybe("items", 2, inner);
  maybe("additionalProperties", 3, inner);
  maybe("anyOf", 4, [&] { return list_of([&] { return random_schema(dice, depth - 1, may_refer); }); });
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
