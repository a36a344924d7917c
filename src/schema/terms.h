// The logic of a schema, multiplied out. "All of these rules" becomes a list of terms, any of which will do
// and none of which has a choice or an exclusion left (disjunctive normal form).
//
// To keep a value out of an excluded rule, a term takes on one of the ways to break it: a missing property, a
// shorter string, another type. Ways that we cannot write down are left out. That loses values, and never
// lets an invalid one in.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "rules.h"

namespace attn_run::schema {

// Rules whose own keywords all apply to one value.
struct Term {
  std::vector<RuleId> rules;
  Limits limits;
  Types left = type::any;  // by the exclusions

  Types types() const { return limits.types & left; }
};

using Terms = std::vector<Term>;

// What the rules of a term say of an object's properties.
struct Properties {
  std::vector<std::string_view>
      names;  // the listed ones, then those that are only required, then the forbidden
  std::set<std::string_view> offered;  // the listed and the required
  std::set<std::string_view> required;
  bool listed = false;     // there is a "properties"
  bool patterned = false;  // there is a "patternProperties"
  bool opened = false;     // there is an "additionalProperties"

  // Whoever lists properties and says nothing of others wants no others, though they would be valid.
  bool takes_others() const { return opened || (!listed && !patterned); }
};

// Property names that match the same of an object's patterns, and so have the same rules for their values.
struct KeyGroup {
  std::vector<RuleId> key_rules;
  std::vector<RuleId> value_rules;
};

class Logic {
 public:
  explicit Logic(Rules& rules) : rules_(rules) {}

  Terms expand(const std::vector<RuleId>& all);

  // Whoever lists properties and leaves out the type wants an object, though any number would be valid.
  Types wanted_types(const Term& term) const;

  Properties properties_of(const Term& term);
  std::vector<RuleId> property_rules(const std::vector<RuleId>& rules, std::string_view name,
                                     Reading reading);
  // With `others`, one group has the names that match no pattern.
  std::vector<KeyGroup> key_groups(const Term& term, bool others);
  std::vector<RuleId> item_rules(const std::vector<RuleId>& rules, size_t index);
  bool allows(const Term& term, const Json& scalar, Reading reading);

  // Alternatives multiply where they meet, so the work has a limit. Its Error names the rule in `working_on`.
  void spend(size_t steps);
  RuleId working_on = Rules::root;

 private:
  // Counts the calls that are under way.
  class Nested;

  // terms.cpp. With Reading::all the terms hold only valid values; with Reading::any they hold every one.
  Terms expand(const std::vector<RuleId>& all, Reading reading);
  Terms conjoin(Term term, RuleId id, Reading reading);
  Terms conjoin_one_of(const Terms& terms, const std::vector<RuleId>& options, Reading reading);
  Terms with_contained(const Terms& terms, RuleId origin, RuleId item);
  void cover_unevaluated(Term& term, RuleId id, size_t first);
  RuleId add_rule(RuleId origin, Rule rule);
  Term with(Term term, RuleId origin, Rule rule);
  Term with_item(const Term& term, RuleId origin, size_t index, RuleId item);
  bool is_empty(const Term& term);
  bool has_values(std::vector<RuleId> all, Reading reading);
  bool matches(RuleId id, const Pattern& pattern, std::string_view text, Reading reading);
  bool keywords_allow(RuleId id, const Json& scalar, Reading reading);
  bool allows(RuleId id, const Json& scalar, Reading reading);

  // members.cpp
  const std::vector<PatternUses>& overlaps(const std::vector<PatternPointer>& patterns, RuleId origin);
  RuleId key_rule(const PatternUses& uses, RuleId origin);

  // exclusion.cpp
  RuleId negation(RuleId id);
  Terms subtract(Terms terms, const std::vector<RuleId>& excluded);
  Terms subtract(Term term, RuleId id);
  Terms subtract_from_scalars(Term term, RuleId id);
  std::optional<Term> already_outside(const Term& term, RuleId id);
  void break_keywords(const Term& term, RuleId id, Terms& ways);
  void break_bounds(const Term& term, RuleId id, Interval Limits::*measure, Terms& ways);
  void break_number(const Term& term, RuleId id, Terms& ways);
  void break_string(const Term& term, RuleId id, Terms& ways);
  void break_array(const Term& term, RuleId id, Terms& ways);
  void break_object(const Term& term, RuleId id, Terms& ways);
  void break_property(const Term& term, RuleId id, std::string_view name, Terms& ways);

  Rules& rules_;
  std::map<std::vector<PatternPointer>, std::vector<PatternUses>> overlaps_;
  std::map<PatternUses, RuleId> key_rules_;
  std::map<RuleId, RuleId> negations_;
  std::map<RuleId, PatternPointer> enum_patterns_;
  std::map<std::pair<Reading, std::vector<RuleId>>, bool> has_values_;
  size_t steps_ = 0;
  size_t depth_ = 0;
  size_t lookahead_ = 0;  // how many levels has_values() has gone into a value
};

class Logic::Nested {
 public:
  Nested(Logic& logic, RuleId id);
  Nested(const Nested&) = delete;
  ~Nested() { --logic_.depth_; }

 private:
  Logic& logic_;
};

}  // namespace attn_run::schema
