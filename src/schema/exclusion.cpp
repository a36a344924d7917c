// Keeps a term's values out of a rule, for "not", "else" and the other options of a "oneOf".
#include <algorithm>
#include <bit>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "terms.h"

namespace attn_run::schema {
namespace {

// The ways to break several rules multiply. The plainest come first, such as leaving a property out, and
// about this many are kept.
constexpr size_t max_ways = 16;

Term narrowed(Term term, Types types) {
  term.left &= types;
  return term;
}

void append(Terms& terms, Terms more) { std::ranges::move(more, std::back_inserter(terms)); }

std::shared_ptr<const Scalars> null_and_booleans() {
  static const Json values = Json::array({nullptr, false, true});
  return std::make_shared<const Scalars>(Scalars{&values[0], &values[1], &values[2]});
}

}  // namespace

RuleId Logic::negation(RuleId id) {
  const auto [known, added] = negations_.try_emplace(id);
  if (added) known->second = add_rule(id, {.excluded = {id}});
  return known->second;
}

Terms Logic::subtract(Terms terms, const std::vector<RuleId>& excluded) {
  if (excluded.empty()) return terms;
  Terms all;
  for (Term& term : terms) {
    Terms ways = {std::move(term)};
    for (auto id = excluded.begin(); id != excluded.end() && !ways.empty(); ++id) {
      for (Term& way : std::exchange(ways, {})) {
        if (ways.size() < max_ways) append(ways, subtract(std::move(way), *id));
      }
    }
    append(all, std::move(ways));
  }
  return all;
}

Terms Logic::subtract(Term term, RuleId id) {
  const Nested nested(*this, id);
  const Rule& rule = rules_[id];
  spend(5 + term.rules.size() / 4);
  if (rule.seen_as) return subtract(std::move(term), *rule.seen_as);
  const Types types = term.left = wanted_types(term);
  if (types == 0 || std::ranges::find(term.rules, id) != term.rules.end()) return {};
  if (term.limits.scalars || !(types & ~(type::null | type::boolean)))
    return subtract_from_scalars(std::move(term), id);
  if (std::optional<Term> outside = already_outside(term, id)) return {std::move(*outside)};

  Terms ways;
  for (const Types kind :
       {type::null | type::boolean, type::number, type::string, type::array, type::object}) {
    if ((types & kind) && (types & ~kind)) append(ways, subtract(narrowed(term, kind), id));
  }
  if (std::popcount(types) > 1 && types != type::number) return ways;

  break_keywords(term, id, ways);
  for (const std::vector<RuleId>& options : rule.choices) append(ways, subtract(Terms{term}, options));
  for (const RuleId excluded : rule.excluded) append(ways, conjoin(term, excluded, Reading::all));
  std::erase_if(ways, [&](const Term& way) { return is_empty(way); });
  return ways;
}

Terms Logic::subtract_from_scalars(Term term, RuleId id) {
  if (!term.limits.scalars) term.limits.scalars = null_and_booleans();
  Scalars kept;
  for (const Json* scalar : *term.limits.scalars) {
    if ((type_of(*scalar) & term.types()) && !allows(id, *scalar, Reading::any)) kept.push_back(scalar);
  }
  if (kept.empty()) return {};
  term.limits.scalars = std::make_shared<const Scalars>(std::move(kept));
  return {std::move(term)};
}

// The usual case, which needs no further terms: the two differ in type or in a tag, or the rule requires a
// property that the term does not list.
std::optional<Term> Logic::already_outside(const Term& term, RuleId id) {
  std::optional<Properties> own;
  Rule absent;
  for (const Term& both : conjoin(term, id, Reading::any)) {
    if (is_empty(both)) continue;
    if (term.types() != type::object) return std::nullopt;
    if (!own) own = properties_of(term);
    if (!own->listed) return std::nullopt;
    std::optional<std::string_view> unlisted;
    for (size_t index = term.rules.size(); index < both.rules.size() && !unlisted; ++index) {
      const std::vector<std::string_view>& required = rules_[both.rules[index]].required;
      const auto name =
          std::ranges::find_if(required, [&](std::string_view one) { return !own->offered.contains(one); });
      if (name != required.end()) unlisted = *name;
    }
    if (!unlisted) return std::nullopt;
    absent.properties[*unlisted] = Rules::nothing;
  }
  return absent.properties.empty() ? term : with(term, id, std::move(absent));
}

// The term is of one type, or of numbers.
void Logic::break_keywords(const Term& term, RuleId id, Terms& ways) {
  const Types allowed = rules_[id].limits.types;
  if (term.types() & ~allowed) ways.push_back(narrowed(term, ~allowed));
  const Term within = narrowed(term, allowed);
  if (within.types() & type::number) break_number(within, id, ways);
  if (within.types() & type::string) break_string(within, id, ways);
  if (within.types() & type::array) break_array(within, id, ways);
  if (within.types() & type::object) break_object(within, id, ways);
}

void Logic::break_bounds(const Term& term, RuleId id, Interval Limits::*measure, Terms& ways) {
  const Interval bounds = rules_[id].limits.*measure;
  const bool counts = measure != &Limits::value;
  const auto add = [&](Interval outside) {
    Rule rule;
    rule.limits.*measure = outside;
    if (!(outside & term.limits.*measure).empty()) ways.push_back(with(term, id, std::move(rule)));
  };
  if (bounds.low > -endless) add({-endless, counts ? bounds.low - 1 : just_below(bounds.low)});
  if (bounds.high < endless) add({counts ? bounds.high + 1 : just_above(bounds.high), endless});
}

void Logic::break_number(const Term& term, RuleId id, Terms& ways) {
  const Rule& rule = rules_[id];
  break_bounds(term, id, &Limits::value, ways);
  for (const Signed<Fixed>& step : rule.steps)
    ways.push_back(with(term, id, {.steps = {{step.constraint, !step.negated}}}));
  if (!rule.limits.scalars) return;
  Bound low = -endless;
  for (const Json* scalar : *rule.limits.scalars) {
    if (!scalar->is_number()) continue;
    ways.push_back(with(term, id, {.limits = {.value = {low, just_below(scalar->get<Bound>())}}}));
    low = just_above(scalar->get<Bound>());
  }
  ways.push_back(with(term, id, {.limits = {.value = {low, endless}}}));
}

void Logic::break_string(const Term& term, RuleId id, Terms& ways) {
  const Rule& rule = rules_[id];
  break_bounds(term, id, &Limits::length, ways);
  for (const Signed<PatternPointer>& use : rule.patterns)
    ways.push_back(with(term, id, {.patterns = {{use.constraint, !use.negated}}}));
  if (!rule.limits.scalars) return;
  PatternPointer& listed = enum_patterns_[id];
  if (!listed) {
    listed = std::make_shared<const Pattern>([scalars = rule.limits.scalars](Reading) {
      std::vector<std::string_view> texts;
      for (const Json* scalar : *scalars) {
        if (scalar->is_string()) texts.push_back(scalar->get_ref<const std::string&>());
      }
      return automaton_of(texts);
    });
  }
  ways.push_back(with(term, id, {.patterns = {{listed, true}}}));
}

// Of the items that "items" covers, only the first is ever made to break it, or any that the term has a rule
// for.
void Logic::break_array(const Term& term, RuleId id, Terms& ways) {
  const Rule& rule = rules_[id];
  break_bounds(term, id, &Limits::item_count, ways);
  if (rule.contains) ways.push_back(with(term, id, {.items = negation(*rule.contains)}));
  size_t fixed = rule.first_items.size();
  for (const RuleId own : term.rules) {
    if (!rules_[own].is_derived) fixed = std::max(fixed, rules_[own].first_items.size());
  }
  for (size_t index = 0; index <= fixed; ++index) {
    for (const RuleId item : item_rules({id}, index)) {
      std::vector<RuleId> all = item_rules(term.rules, index);
      all.push_back(negation(item));
      if (has_values(std::move(all), Reading::all))
        ways.push_back(with_item(term, id, index, negation(item)));
    }
  }
}

void Logic::break_object(const Term& term, RuleId id, Terms& ways) {
  const Rule& rule = rules_[id];
  const Properties own = properties_of(term);
  const size_t before = ways.size();
  break_bounds(term, id, &Limits::property_count, ways);
  for (const std::string_view name : rule.required) {
    if (!own.required.contains(name))
      ways.push_back(with(term, id, {.properties = {{name, Rules::nothing}}}));
  }
  for (const std::string_view name : own.offered) break_property(term, id, name, ways);
  if (rule.additional && !own.listed) {
    // It has some properties, and each is additional to the rule and of the wrong kind.
    Rule others = {.limits = {.property_count = {1, endless}}, .additional = negation(*rule.additional)};
    for (const auto& [name, member] : rule.properties) others.properties[name] = Rules::nothing;
    for (const auto& [pattern, member] : rule.pattern_properties)
      others.pattern_properties.emplace_back(pattern, Rules::nothing);
    ways.push_back(with(term, id, std::move(others)));
  }
  // A property that the term never meant to have is the last resort.
  if (own.listed && ways.size() > before) return;
  for (const auto& [name, member] : rule.properties) {
    if (!own.offered.contains(name)) break_property(term, id, name, ways);
  }
}

void Logic::break_property(const Term& term, RuleId id, std::string_view name, Terms& ways) {
  for (const RuleId member : property_rules({id}, name, Reading::any)) {
    std::vector<RuleId> all = property_rules(term.rules, name, Reading::all);
    all.push_back(negation(member));
    if (has_values(std::move(all), Reading::all))
      ways.push_back(with(term, id, {.properties = {{name, negation(member)}}, .required = {name}}));
  }
}

}  // namespace attn_run::schema
