// The rules that a term gives to each property and item of its value.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/error.h"
#include "terms.h"

namespace attn_run::schema {

Properties Logic::properties_of(const Term& term) {
  Properties found;
  const auto offer = [&](const std::vector<std::string_view>& names) {
    spend(1 + 2 * names.size());
    for (const std::string_view name : names) {
      if (found.offered.insert(name).second) found.names.push_back(name);
    }
  };
  for (const RuleId id : term.rules) {
    const Rule& rule = rules_[id];
    offer(rule.property_order);
    found.required.insert(rule.required.begin(), rule.required.end());
    found.listed |= rule.lists_properties;
    found.patterned |= !rule.pattern_properties.empty();
    found.opened |= rule.additional.has_value();
  }
  for (const RuleId id : term.rules) offer(rules_[id].required);
  std::set<std::string_view> others;
  for (const RuleId id : term.rules) {
    if (!rules_[id].property_order.empty()) continue;
    for (const auto& [name, member] : rules_[id].properties) {
      if (!found.offered.contains(name) && others.insert(name).second) found.names.push_back(name);
    }
  }
  return found;
}

std::vector<RuleId> Logic::property_rules(const std::vector<RuleId>& rules, std::string_view name,
                                          Reading reading) {
  std::vector<RuleId> found;
  for (const RuleId id : rules) {
    const Rule& rule = rules_[id];
    spend(1 + 4 * rule.pattern_properties.size());
    const auto listed = rule.properties.find(name);
    bool covered = listed != rule.properties.end();
    if (covered) found.push_back(listed->second);
    for (const auto& [pattern, member] : rule.pattern_properties) {
      if (matches(id, *pattern, name, opposite(reading))) found.push_back(member);
      covered = covered || matches(id, *pattern, name, reading);
    }
    if (!covered && rule.additional) found.push_back(*rule.additional);
    if (rule.property_names && !allows(*rule.property_names, Json(name), reading))
      found.push_back(Rules::nothing);
  }
  return found;
}

std::vector<RuleId> Logic::item_rules(const std::vector<RuleId>& rules, size_t index) {
  spend(rules.size());
  std::vector<RuleId> found;
  for (const RuleId id : rules) {
    const Rule& rule = rules_[id];
    const std::optional<RuleId> item = index < rule.first_items.size() ? rule.first_items[index] : rule.items;
    if (item && item != Rules::anything) found.push_back(*item);
  }
  return found;
}

// Each way in which a name can match some of the patterns and miss the others. They seldom overlap, so there
// are few.
const std::vector<PatternUses>& Logic::overlaps(const std::vector<PatternPointer>& patterns, RuleId origin) {
  const auto [known, added] = overlaps_.try_emplace(patterns);
  if (!added) return known->second;
  std::vector<std::pair<PatternUses, Automaton>> groups = {{{}, complement(automaton_of({}))}};
  for (const PatternPointer& pattern : patterns) {
    for (const auto& [uses, names] : std::exchange(groups, {})) {
      for (const bool negated : {false, true}) {
        Automaton both = in_context(rules_.place_of(origin), [&, &before = names] {
          return intersection(before, *automaton_for({pattern, negated}));
        });
        spend(40 * both.states.size());
        if (both.is_empty()) continue;
        groups.emplace_back(uses, std::move(both)).first.push_back({pattern, negated});
      }
    }
  }
  for (auto& [uses, names] : groups) known->second.push_back(std::move(uses));
  return known->second;
}

RuleId Logic::key_rule(const PatternUses& uses, RuleId origin) {
  const auto [known, added] = key_rules_.try_emplace(uses);
  if (added) known->second = add_rule(origin, {.limits = {.types = type::string}, .patterns = uses});
  return known->second;
}

std::vector<KeyGroup> Logic::key_groups(const Term& term, bool others) {
  std::vector<PatternPointer> patterns;
  RuleId origin = working_on;
  for (const RuleId id : term.rules) {
    for (const auto& [pattern, member] : rules_[id].pattern_properties) {
      spend(patterns.size());
      if (std::ranges::find(patterns, pattern) == patterns.end()) patterns.push_back(pattern);
      origin = id;
    }
  }
  std::vector<KeyGroup> groups;
  for (const PatternUses& uses : overlaps(patterns, origin)) {
    if (!others && std::ranges::all_of(uses, &Signed<PatternPointer>::negated)) continue;
    KeyGroup& group = groups.emplace_back(KeyGroup{.key_rules = {key_rule(uses, origin)}});
    for (const RuleId id : term.rules) {
      const Rule& rule = rules_[id];
      const size_t before = group.value_rules.size();
      for (const auto& [pattern, member] : rule.pattern_properties) {
        if (std::ranges::find(uses, Signed<PatternPointer>{pattern}) != uses.end())
          group.value_rules.push_back(member);
      }
      if (group.value_rules.size() == before && rule.additional)
        group.value_rules.push_back(*rule.additional);
      if (rule.property_names) group.key_rules.push_back(*rule.property_names);
    }
  }
  return groups;
}

}  // namespace attn_run::schema
