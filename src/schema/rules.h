// A JSON schema of any draft from 4 to 2020-12, checked and read into one flat list with one spelling.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "attn_run/base/json.h"
#include "numbers.h"
#include "pattern.h"

namespace attn_run::schema {

using RuleId = uint32_t;

// A set of JSON types. A number is an integer or a fraction.
using Types = unsigned;
namespace type {
inline constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
inline constexpr Types number = integer | fraction, any = 127;
}  // namespace type

Types type_of(const Json& value);

// Nulls, booleans, numbers and strings, in the order of `comes_before`.
using Scalars = std::vector<const Json*>;
bool comes_before(const Json* a, const Json* b);
void sort_scalars(Scalars& scalars);

// The constraints that the rules of one value combine by plain intersection.
struct Limits {
  Types types = type::any;
  std::shared_ptr<const Scalars> scalars;  // the only values allowed
  Interval value;
  Interval length = {0, endless};
  Interval item_count = {0, endless};
  Interval property_count = {0, endless};

  void narrow(const Limits& other);
};

// A constraint that must hold or, if `negated`, must not.
template <class T>
struct Signed {
  T constraint;
  bool negated = false;

  auto operator<=>(const Signed&) const = default;
};

using PatternUses = std::vector<Signed<PatternPointer>>;

// The strings that surely meet it.
std::shared_ptr<const Automaton> automaton_for(const Signed<PatternPointer>& use);

// One subschema. An array or object in `const` or `enum` becomes the rule that only it satisfies.
struct Rule {
  Limits limits;
  Types implied = 0;  // the types that its keywords speak of

  // All logic comes down to these two: the value satisfies one rule of each list, and none of the excluded.
  std::vector<std::vector<RuleId>> choices;
  std::vector<RuleId> excluded;
  // Up to draft 7, validators see only the target of a $ref, and not the keywords beside it.
  std::optional<RuleId> seen_as;
  // Applies to what we write, though no validator asks for it.
  std::optional<RuleId> narrowing;

  std::vector<Signed<Fixed>> steps;  // multipleOf
  PatternUses patterns;

  std::vector<RuleId> first_items;
  std::optional<RuleId> items;  // after those
  std::optional<RuleId> contains;
  std::optional<RuleId> unevaluated_items;
  bool unique = false;

  bool lists_properties = false;
  std::vector<std::string_view> property_order;
  std::map<std::string_view, RuleId> properties;
  std::vector<std::pair<PatternPointer, RuleId>> pattern_properties;
  std::vector<std::string_view> required;
  std::optional<RuleId> additional;
  std::optional<RuleId> unevaluated_properties;
  std::optional<RuleId> property_names;

  bool is_value = false;    // of a const or enum
  bool is_derived = false;  // from its parent, while the rules were combined
  std::optional<RuleId> parent;
  std::string step;  // the path from the parent, or the whole path
};

// Adding a rule moves no other.
class Rules {
 public:
  static constexpr RuleId anything = 0;
  static constexpr RuleId nothing = 1;
  static constexpr RuleId root = 2;

  Rules();

  RuleId add(Rule rule);
  RuleId size() const { return static_cast<RuleId>(rules_.size()); }
  Rule& operator[](RuleId id) { return rules_[id]; }
  const Rule& operator[](RuleId id) const { return rules_[id]; }

  // Such as "the schema at #/properties/age".
  std::string place_of(RuleId id) const;
  [[noreturn]] void fail_at(RuleId id, std::string_view cause) const;

 private:
  std::deque<Rule> rules_;
};

// The rules point into `schema`.
Rules read_rules(const Json& schema);

}  // namespace attn_run::schema
