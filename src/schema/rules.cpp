#include "rules.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_rules = 200'000;

bool is_annotation(std::string_view keyword) {
  constexpr std::array annotations = {
      "$schema",  "$comment",    "$defs",      "definitions",      "$anchor",
      "title",    "description", "default",    "examples",         "example",
      "readOnly", "writeOnly",   "deprecated", "contentMediaType", "contentEncoding"};
  return keyword.starts_with("x-") || std::ranges::find(annotations, keyword) != annotations.end();
}

Types type_of(const Json& value) {
  if (value.is_null()) return type::null;
  if (value.is_boolean()) return type::boolean;
  if (value.is_string()) return type::string;
  if (value.is_array()) return type::array;
  if (value.is_object()) return type::object;
  return std::floor(value.get<Bound>()) == value.get<Bound>() ? type::integer : type::fraction;
}

Types type_named(const Json& name) {
  constexpr std::array<std::pair<const char*, Types>, 7> names = {{{"null", type::null},
                                                                   {"boolean", type::boolean},
                                                                   {"integer", type::integer},
                                                                   {"number", type::number},
                                                                   {"string", type::string},
                                                                   {"array", type::array},
                                                                   {"object", type::object}}};
  for (const auto& [text, types] : names) {
    if (name == text) return types;
  }
  fail("\"type\" is {}, but must be string, integer, number, boolean, null, array or object", excerpt(name));
}

void expect(bool holds, std::string_view keyword, const Json& value, std::string_view expected) {
  if (!holds) fail("\"{}\" is {}, but must be {}", keyword, excerpt(value), expected);
}

Bound read_number(std::string_view keyword, const Json& value) {
  expect(value.is_number(), keyword, value, "a number");
  return value.get<Bound>();
}

Bound read_count(std::string_view keyword, const Json& value) {
  expect(type_of(value) == type::integer && value.get<Bound>() >= 0, keyword, value, "a whole number from 0");
  return value.get<Bound>();
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return decoded;
}

// Works through a queue, so that a long chain of $ref needs no deep stack.
class Reader {
 public:
  explicit Reader(const Json& root) : root_(root) {}

  std::vector<Rule> read() {
    add({&root_, false}, std::nullopt, "#");
    for (current_ = 0; current_ < rules_.size(); ++current_) {
      Rule rule = rules_[current_];
      const auto [json, is_value] = sources_[current_];
      try {
        is_value ? read_value(*json, rule) : read_schema(*json, rule);
      } catch (const Error& error) {
        fail("the schema at {}: {}", path_of(rules_, current_), error.what());
      }
      rules_[current_] = std::move(rule);
    }
    return std::move(rules_);
  }

 private:
  struct Source {
    const Json* json;
    bool is_value;
  };

  RuleId add(Source source, std::optional<RuleId> parent, std::string step) {
    if (rules_.size() == max_rules) fail("it has more parts than the limit of {}", with_commas(max_rules));
    const auto id = static_cast<RuleId>(rules_.size());
    if (!source.is_value) {
      if (const auto [known, added] = ids_.emplace(source.json, id); !added) return known->second;
    }
    rules_.push_back({.parent = parent, .step = std::move(step)});
    sources_.push_back(source);
    return id;
  }

  RuleId add_schema(const Json& json, std::string step) {
    return add({&json, false}, current_, std::move(step));
  }
  RuleId add_value(const Json& json, std::string step) {
    return add({&json, true}, current_, std::move(step));
  }

  void read_value(const Json& value, Rule& rule) {
    rule.limits.types = type_of(value);
    if (value.is_array()) {
      const auto count = static_cast<Bound>(value.size());
      rule.limits.item_count = {count, count};
      for (const Json& item : value) {
        rule.first_items.push_back(add_value(item, fmt::format("/{}", rule.first_items.size())));
      }
    } else if (value.is_object()) {
      for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        rule.properties[name] = add_value(member, "/" + name);
        rule.property_order.push_back(name);
      }
      rule.required = rule.property_order;
      rule.additional = add_schema(nothing_, "");
    } else {
      rule.limits.scalar = &value;
    }
  }

  void read_schema(const Json& schema, Rule& rule) {
    if (schema.is_boolean()) {
      rule.limits.types = schema.get<bool>() ? type::any : 0;
      return;
    }
    if (!schema.is_object()) fail("found {}, but a schema is an object, true or false", excerpt(schema));
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
      if (read_limit(keyword, value, rule) || read_members(keyword, value, rule) ||
          read_choice(keyword, value, rule) || is_annotation(keyword)) {
        continue;
      }
      if (keyword == "$id") {
        has_inner_id_ |= current_ != 0 && !value.dump().starts_with("\"#");
      } else if (keyword != "uniqueItems" || value != false) {
        fail(
            "{} is not supported. Remove it, or use type, properties, required, additionalProperties, "
            "items,\n"
            "enum, const, anyOf, $ref, minLength, maxLength, minItems, maxItems, minimum or maximum.",
            excerpt(keyword));
      }
    }
    if (has_inner_id_ && has_reference_)
      fail("\"$ref\" is not supported with an inner \"$id\". Remove the $id.");
  }

  static bool read_limit(std::string_view keyword, const Json& value, Rule& rule) {
    Limits& limits = rule.limits;
    const auto end_of = [&](Interval& interval, Types types) -> Bound& {
      rule.implied |= types;
      return keyword.starts_with("min") ? interval.low : interval.high;
    };
    if (keyword == "type") {
      limits.types = 0;
      for (const Json& name : value.is_array() ? value : Json::array({value}))
        limits.types |= type_named(name);
    } else if (keyword == "minimum" || keyword == "maximum") {
      end_of(limits.value, type::number) = read_number(keyword, value);
    } else if (keyword == "minLength" || keyword == "maxLength") {
      end_of(limits.length, type::string) = read_count(keyword, value);
    } else if (keyword == "minItems" || keyword == "maxItems") {
      end_of(limits.item_count, type::array) = read_count(keyword, value);
    } else {
      return false;
    }
    return true;
  }

  bool read_members(std::string_view keyword, const Json& value, Rule& rule) {
    if (keyword == "items") {
      expect(!value.is_array(), keyword, value, "one schema for all items");
      rule.items = add_schema(value, "/items");
    } else if (keyword == "additionalProperties") {
      rule.additional = add_schema(value, "/additionalProperties");
    } else if (keyword == "properties") {
      expect(value.is_object(), keyword, value, "an object of schemas");
      rule.lists_properties = true;
      for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
        rule.properties[name] = add_schema(member, "/properties/" + name);
        rule.property_order.push_back(name);
      }
    } else if (keyword == "required") {
      expect(value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string)),
             keyword, value, "a list of property names");
      for (const Json& name : value) rule.required.push_back(name.get_ref<const std::string&>());
    } else {
      return false;
    }
    rule.implied |= keyword == "items" ? type::array : type::object;
    return true;
  }

  bool read_choice(std::string_view keyword, const Json& value, Rule& rule) {
    if (keyword == "const") {
      rule.choices.push_back({add_value(value, "/const")});
    } else if (keyword == "$ref") {
      rule.choices.push_back({add_reference(value)});
    } else if (keyword == "enum" || keyword == "anyOf") {
      expect(value.is_array() && !value.empty(), keyword, value, "a list with at least one entry");
      std::vector<RuleId>& options = rule.choices.emplace_back();
      for (const Json& option : value) {
        options.push_back(
            add({&option, keyword == "enum"}, current_, fmt::format("/{}/{}", keyword, options.size())));
      }
    } else {
      return false;
    }
    return true;
  }

  RuleId add_reference(const Json& value) {
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    expect(text == "#" || text.starts_with("#/"), "$ref", value,
           "a path in this schema, such as \"#/$defs/name\"");
    has_reference_ = true;
    try {
      return add({&root_.at(Json::json_pointer(percent_decoded(text.substr(1)))), false}, std::nullopt, text);
    } catch (const Json::exception&) {
      fail("\"$ref\" is {}, but nothing is at that path", excerpt(value));
    }
  }

  const Json& root_;
  const Json nothing_ = false;
  std::vector<Rule> rules_;
  std::vector<Source> sources_;  // one for each rule
  std::unordered_map<const Json*, RuleId> ids_;
  RuleId current_ = 0;
  bool has_reference_ = false;
  bool has_inner_id_ = false;  // which would change what a path is relative to
};

}  // namespace

std::vector<Rule> read_rules(const Json& schema) { return Reader(schema).read(); }

std::string path_of(const std::vector<Rule>& rules, RuleId id) {
  std::string path;
  for (std::optional<RuleId> at = id; at; at = rules[*at].parent) path.insert(0, rules[*at].step);
  return printable(path);
}

}  // namespace attn_run::schema
