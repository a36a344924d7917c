// A JSON schema, checked and read into one flat list.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run::schema {

using RuleId = uint32_t;

// A set of JSON types. A number is an integer or a fraction.
using Types = unsigned;
namespace type {
inline constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
inline constexpr Types number = integer | fraction, any = 127;
}  // namespace type

// It holds every 64-bit integer exactly.
using Bound = long double;

struct Interval {
  Bound low = -std::numeric_limits<Bound>::infinity();
  Bound high = std::numeric_limits<Bound>::infinity();

  bool contains(Bound value) const { return low <= value && value <= high; }
  Interval operator&(Interval other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
  bool operator==(const Interval&) const = default;
};

// The constraints that the rules of one value combine by plain intersection.
struct Limits {
  Types types = type::any;
  const Json* scalar = nullptr;  // the one value allowed
  Interval value;
  Interval length;
  Interval item_count;
};

// One subschema. A value in `const` or `enum` becomes the rule that only it satisfies.
struct Rule {
  Limits limits;
  Types implied = 0;  // the types that its keywords speak of

  // The value also satisfies one rule of each list: anyOf, enum, const and $ref.
  std::vector<std::vector<RuleId>> choices;

  std::vector<RuleId> first_items;  // of an array in `const` or `enum`
  std::optional<RuleId> items;

  bool lists_properties = false;
  std::vector<std::string_view> property_order;
  std::map<std::string_view, RuleId> properties;
  std::vector<std::string_view> required;
  std::optional<RuleId> additional;

  std::optional<RuleId> parent;
  std::string step;  // the path from the parent, or the whole path
};

// The root comes first. The rules point into `schema`.
std::vector<Rule> read_rules(const Json& schema);

// Such as "#/properties/age".
std::string path_of(const std::vector<Rule>& rules, RuleId id);

}  // namespace attn_run::schema
