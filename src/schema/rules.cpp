#include "rules.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::schema {

Types type_of(const Json& value) {
  if (value.is_null()) return type::null;
  if (value.is_boolean()) return type::boolean;
  if (value.is_string()) return type::string;
  if (value.is_array()) return type::array;
  if (value.is_object()) return type::object;
  return std::floor(value.get<Bound>()) == value.get<Bound>() ? type::integer : type::fraction;
}

bool comes_before(const Json* a, const Json* b) {
  if (a->is_string() && b->is_string())
    return a->get_ref<const std::string&>() < b->get_ref<const std::string&>();
  if (a->is_string() != b->is_string()) return b->is_string();
  return a->is_number() && b->is_number() ? a->get<Bound>() < b->get<Bound>() : *a < *b;
}

// A Json keeps its string behind two pointers, and following those for each comparison makes a long enum miss
// the CPU's caches. So the strings are sorted as views of one copy.
void sort_scalars(Scalars& scalars) {
  const auto strings =
      std::ranges::partition(scalars, [](const Json* scalar) { return !scalar->is_string(); });
  std::sort(scalars.begin(), strings.begin(), comes_before);
  std::string bytes;
  for (const Json* scalar : strings) bytes += scalar->get_ref<const std::string&>();
  std::vector<std::pair<std::string_view, const Json*>> views;
  std::string_view rest = bytes;
  for (const Json* scalar : strings) {
    views.emplace_back(rest.substr(0, scalar->get_ref<const std::string&>().size()), scalar);
    rest.remove_prefix(views.back().first.size());
  }
  std::ranges::stable_sort(views, {}, [](const auto& view) { return view.first; });
  std::ranges::transform(views, strings.begin(), [](const auto& view) { return view.second; });
}

void Limits::narrow(const Limits& other) {
  types &= other.types;
  value = value & other.value;
  length = length & other.length;
  item_count = item_count & other.item_count;
  property_count = property_count & other.property_count;
  if (!scalars) scalars = other.scalars;
  if (!other.scalars || scalars == other.scalars) return;
  // The smaller list is searched for in the larger. Of 1 and 1.0, the spelling that came first stays.
  Scalars both;
  for (const Json* wanted : scalars->size() <= other.scalars->size() ? *scalars : *other.scalars) {
    if (!std::ranges::binary_search(*other.scalars, wanted, comes_before)) continue;
    std::ranges::copy(std::ranges::equal_range(*scalars, wanted, comes_before), std::back_inserter(both));
  }
  both.erase(std::unique(both.begin(), both.end()), both.end());
  sort_scalars(both);
  scalars = std::make_shared<const Scalars>(std::move(both));
}

std::shared_ptr<const Automaton> automaton_for(const Signed<PatternPointer>& use) {
  if (!use.negated) return use.constraint->automaton(Reading::all);
  return std::make_shared<const Automaton>(complement(*use.constraint->automaton(Reading::any)));
}

Rules::Rules() {
  add({.step = "#"});
  add({.limits = {.types = 0}, .step = "#"});
}

RuleId Rules::add(Rule rule) {
  rules_.push_back(std::move(rule));
  return size() - 1;
}

std::string Rules::place_of(RuleId id) const {
  std::string path;
  for (std::optional<RuleId> at = id; at; at = rules_[*at].parent) path.insert(0, rules_[*at].step);
  return "the schema at " + printable(path);
}

void Rules::fail_at(RuleId id, std::string_view cause) const { fail("{}: {}", place_of(id), cause); }

}  // namespace attn_run::schema
