#include "terms.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/error.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_steps = 20'000'000;
constexpr size_t steps_per_rule = 100;
constexpr size_t max_lookahead = 6;

// What "contains" asks for comes among this many first items.
constexpr size_t contained_within = 8;

}  // namespace

Logic::Nested::Nested(Logic& logic, RuleId id) : logic_(logic) {
  if (logic.depth_++ < 2 * max_json_depth) return;
  logic.rules_.fail_at(
      id, "$ref and the like lead in a circle, or too deep, with no property or item on the way");
}

void Logic::spend(size_t steps) {
  if ((steps_ += steps) <= max_steps) return;
  rules_.fail_at(working_on,
                 fmt::format("its alternatives take more than the limit of {} steps to combine. Use fewer "
                             "anyOf, oneOf, if and dependencies on one value.",
                             with_commas(max_steps)));
}

RuleId Logic::add_rule(RuleId origin, Rule rule) {
  spend(steps_per_rule + rule.first_items.size() + rule.properties.size());
  rule.parent = origin;
  rule.is_derived = true;
  return rules_.add(std::move(rule));
}

Term Logic::with(Term term, RuleId origin, Rule rule) {
  spend(term.rules.size());
  term.limits.narrow(rule.limits);
  term.rules.push_back(add_rule(origin, std::move(rule)));
  return term;
}

Term Logic::with_item(const Term& term, RuleId origin, size_t index, RuleId item) {
  Rule rule = {.limits = {.item_count = {static_cast<Bound>(index + 1), endless}}};
  rule.first_items.assign(index, Rules::anything);
  rule.first_items.push_back(item);
  return with(term, origin, std::move(rule));
}

Terms Logic::expand(const std::vector<RuleId>& all) { return expand(all, Reading::all); }

Terms Logic::expand(const std::vector<RuleId>& all, Reading reading) {
  Terms terms(1);
  for (const RuleId id : all) terms = conjoin_one_of(terms, {id}, reading);
  return terms;
}

Terms Logic::conjoin_one_of(const Terms& terms, const std::vector<RuleId>& options, Reading reading) {
  Terms all;
  for (const Term& term : terms) {
    for (const RuleId option : options) {
      for (Term& both : conjoin(term, option, reading)) {
        // Dropping what cannot be keeps the list short. A lone option stays, so that the cause can be named.
        if (options.size() == 1 || !is_empty(both)) all.push_back(std::move(both));
      }
    }
  }
  return all;
}

Terms Logic::conjoin(Term term, RuleId id, Reading reading) {
  const Nested nested(*this, id);
  const Rule& rule = rules_[id];
  if (reading == Reading::any && rule.seen_as) return conjoin(std::move(term), *rule.seen_as, reading);
  spend(5 + term.rules.size() / 4);
  if (term.limits.scalars && rule.limits.scalars)
    spend(std::min(term.limits.scalars->size(), rule.limits.scalars->size()));
  term.limits.narrow(rule.limits);
  if (term.types() == 0 || (term.limits.scalars && term.limits.scalars->empty())) return {};
  const size_t first = term.rules.size();
  term.rules.push_back(id);

  Terms terms;
  terms.push_back(std::move(term));
  for (const std::vector<RuleId>& options : rule.choices) terms = conjoin_one_of(terms, options, reading);
  if (reading == Reading::any) return terms;
  if (rule.narrowing) terms = conjoin_one_of(terms, {*rule.narrowing}, reading);
  if (rule.unevaluated_properties || rule.unevaluated_items) {
    for (Term& each : terms) cover_unevaluated(each, id, first);
  }
  if (rule.contains) terms = with_contained(terms, id, *rule.contains);
  return subtract(std::move(terms), rule.excluded);
}

Terms Logic::with_contained(const Terms& terms, RuleId origin, RuleId item) {
  Terms all;
  for (Term term : terms) {
    const Types left = term.left;
    term.left = left & ~type::array;
    if (term.types() != 0) all.push_back(term);
    term.left = left & type::array;
    for (size_t index = 0; term.types() != 0 && index < contained_within; ++index)
      all.push_back(with_item(term, origin, index, item));
  }
  return all;
}

// The term's rules from `first` on are `id` and those that it brought in. What none of them speaks of is
// unevaluated.
void Logic::cover_unevaluated(Term& term, RuleId id, size_t first) {
  Rule rest = {.items = rules_[id].unevaluated_items, .additional = rules_[id].unevaluated_properties};
  for (size_t index = first; index < term.rules.size(); ++index) {
    const Rule& rule = rules_[term.rules[index]];
    if (rule.is_derived || rule.is_value) continue;
    if (rule.items || (index > first && rule.unevaluated_items)) rest.items.reset();
    if (rule.additional || (index > first && rule.unevaluated_properties)) rest.additional.reset();
    rest.first_items.resize(std::max(rest.first_items.size(), rule.first_items.size()), Rules::anything);
    for (const std::string_view name : rule.property_order) rest.properties[name] = Rules::anything;
    for (const auto& [pattern, member] : rule.pattern_properties)
      rest.pattern_properties.emplace_back(pattern, Rules::anything);
  }
  term = with(std::move(term), id, std::move(rest));
}

Types Logic::wanted_types(const Term& term) const {
  Types implied = 0;
  for (const RuleId id : term.rules) implied |= rules_[id].implied;
  return term.limits.types == type::any && implied ? implied & term.left : term.types();
}

// True only if it surely is. It looks at bounds, at enums and at what an object requires.
bool Logic::is_empty(const Term& term) {
  const Limits& limits = term.limits;
  if (limits.scalars) {
    return std::ranges::none_of(*limits.scalars,
                                [&](const Json* scalar) { return allows(term, *scalar, Reading::any); });
  }
  Types types = term.types();
  if (limits.value.empty()) types &= ~type::number;
  if (limits.length.empty()) types &= ~type::string;
  if (limits.item_count.empty()) types &= ~type::array;
  if (limits.property_count.empty()) types &= ~type::object;
  if (types != type::object) return types == 0;
  return std::ranges::any_of(term.rules, [&](RuleId id) {
    return std::ranges::any_of(rules_[id].required, [&](std::string_view name) {
      return !has_values(property_rules(term.rules, name, Reading::any), Reading::any);
    });
  });
}

// Where it cannot tell, as in a schema that holds itself, it says yes.
bool Logic::has_values(std::vector<RuleId> all, Reading reading) {
  if (lookahead_ == max_lookahead) return true;
  spend(5 + all.size());
  const auto [known, added] = has_values_.try_emplace({reading, std::move(all)}, true);
  if (!added) return known->second;
  ++lookahead_;
  const Terms terms = expand(known->first.second, reading);
  known->second = std::ranges::any_of(terms, [&](const Term& term) {
    if (!term.limits.scalars) return !is_empty(term);
    // Unlike the terms, this sees exclusions under either reading.
    return std::ranges::any_of(*term.limits.scalars, [&](const Json* scalar) {
      return std::ranges::all_of(known->first.second,
                                 [&](RuleId id) { return allows(id, *scalar, Reading::any); });
    });
  });
  --lookahead_;
  return known->second;
}

bool Logic::matches(RuleId id, const Pattern& pattern, std::string_view text, Reading reading) {
  spend(text.size() / 8);
  try {
    return pattern.matches(text, reading);
  } catch (const Error& error) {
    rules_.fail_at(id, error.what());
  }
}

bool Logic::keywords_allow(RuleId id, const Json& scalar, Reading reading) {
  const Rule& rule = rules_[id];
  const Limits& limits = rule.limits;
  if (scalar.is_number()) {
    const auto holds = [&](const Signed<Fixed>& step) {
      const std::optional<Fixed> value = exactly(scalar.get<Bound>());
      return value ? (*value % step.constraint == 0) != step.negated : reading == Reading::any;
    };
    return limits.value.contains(scalar.get<Bound>()) && std::ranges::all_of(rule.steps, holds);
  }
  if (!scalar.is_string()) return true;
  const auto& text = scalar.get_ref<const std::string&>();
  const auto length = std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
  return limits.length.contains(static_cast<Bound>(length)) &&
         std::ranges::all_of(rule.patterns, [&](const Signed<PatternPointer>& use) {
           return matches(id, *use.constraint, text, use.negated ? opposite(reading) : reading) !=
                  use.negated;
         });
}

// `scalar` is one of the term's own.
bool Logic::allows(const Term& term, const Json& scalar, Reading reading) {
  spend(1 + term.rules.size() / 2);
  return (type_of(scalar) & term.types()) &&
         std::ranges::all_of(term.rules, [&](RuleId id) { return keywords_allow(id, scalar, reading); });
}

bool Logic::allows(RuleId id, const Json& scalar, Reading reading) {
  const Nested nested(*this, id);
  const Rule& rule = rules_[id];
  spend(2);
  if (reading == Reading::any && rule.seen_as) return allows(*rule.seen_as, scalar, reading);
  const auto one_allows = [&](const std::vector<RuleId>& options, Reading how) {
    return std::ranges::any_of(options, [&](RuleId option) { return allows(option, scalar, how); });
  };
  return (type_of(scalar) & rule.limits.types) &&
         (!rule.limits.scalars || std::ranges::binary_search(*rule.limits.scalars, &scalar, comes_before)) &&
         keywords_allow(id, scalar, reading) &&
         std::ranges::all_of(rule.choices,
                             [&](const auto& options) { return one_allows(options, reading); }) &&
         !one_allows(rule.excluded, opposite(reading));
}

}  // namespace attn_run::schema
