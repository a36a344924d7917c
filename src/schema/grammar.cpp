#include "grammar.h"

#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <unordered_map>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "feasibility.h"
#include "terms.h"

namespace attn_run::schema {
namespace {

using Kind = Shape::Kind;

constexpr size_t steps_per_entry = 20;  // for a shape or node that is kept

Shape counted(Kind kind, Interval count) {
  const auto clamp = [](Bound bound) {
    return static_cast<uint32_t>(std::clamp<Bound>(bound, 0, unbounded));
  };
  return {.kind = kind, .least = clamp(count.low), .most = clamp(count.high)};
}

class Builder {
 public:
  explicit Builder(const Json& schema) : rules_(read_rules(schema)), logic_(rules_) {}

  Grammar build() {
    node_for({Rules::root});
    for (current_ = Grammar::root; current_ < grammar_.nodes.size(); ++current_) fill_node();
    find_depths(grammar_);
    if (grammar_.nodes[Grammar::root].depth == impossible) fail_unsatisfiable();
    check_unique_arrays();
    return std::move(grammar_);
  }

 private:
  struct Source {
    std::vector<RuleId> rules;
    std::string_view lack = "its keywords leave no value that is sure to be valid";  // if it has no shape
  };

  // The node for a value that satisfies all of `rules`. It is filled when its turn comes.
  NodeId node_for(std::vector<RuleId> rules) {
    logic_.spend(steps_per_entry + rules.size());
    std::set<RuleId> distinct;
    std::erase_if(rules, [&](RuleId id) { return !distinct.insert(id).second; });
    const auto [known, added] =
        node_ids_.emplace(std::move(distinct), static_cast<NodeId>(grammar_.nodes.size()));
    if (added) {
      grammar_.nodes.emplace_back();
      sources_.push_back({std::move(rules)});
    }
    return known->second;
  }

  RuleId rule_of(NodeId node) const {
    return sources_[node].rules.empty() ? Rules::root : sources_[node].rules[0];
  }

  ShapeId add_shape(Shape shape) {
    logic_.spend(steps_per_entry);
    if (shape.is_container()) shape.depth = impossible;
    grammar_.shapes.push_back(std::move(shape));
    return static_cast<ShapeId>(grammar_.shapes.size() - 1);
  }

  ShapeId key_shape(std::string_view name) {
    const auto [known, added] = key_ids_.try_emplace(name);
    if (added) known->second = add_shape({.kind = Kind::literals, .literals = {Json(name).dump()}});
    return known->second;
  }

  void offer(Shape shape) { offer(add_shape(std::move(shape))); }
  void offer(ShapeId shape) { grammar_.nodes[current_].shapes.push_back(shape); }

  // Returns `holds`, and notes the cause if not.
  bool or_lacks(bool holds, std::string_view lack) {
    if (!holds) sources_[current_].lack = lack;
    return holds;
  }

  void fill_node() {
    logic_.working_on = rule_of(current_);
    std::vector<std::string> literals;
    for (const Term& term : logic_.expand(sources_[current_].rules))
      term.limits.scalars ? add_enum(term, literals) : offer_shapes(term, literals);
    sort_and_deduplicate(literals);
    if (!literals.empty()) offer({.kind = Kind::literals, .literals = std::move(literals)});
    sort_and_deduplicate(grammar_.nodes[current_].shapes);
  }

  template <class T>
  static void sort_and_deduplicate(std::vector<T>& values) {
    if (!std::ranges::is_sorted(values)) std::ranges::stable_sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
  }

  void add_enum(const Term& term, std::vector<std::string>& literals) {
    for (const Json* scalar : *term.limits.scalars) {
      logic_.spend(4);
      if (or_lacks(logic_.allows(term, *scalar, Reading::all),
                   "no value of its enum or const meets its other keywords"))
        literals.push_back(scalar->dump());
    }
  }

  void offer_shapes(const Term& term, std::vector<std::string>& literals) {
    const Limits& limits = term.limits;
    const Types types = logic_.wanted_types(term);
    if (types & type::null) literals.emplace_back("null");
    if (types & type::boolean) literals.insert(literals.end(), {"false", "true"});
    if (types & type::number) offer_numbers(term, types);
    if ((types & type::string) && or_lacks(!limits.length.empty(), "minLength is above maxLength"))
      offer_string(term);
    if ((types & type::array) && or_lacks(!limits.item_count.empty(), "minItems is above maxItems"))
      offer_array(term);
    if (types & type::object) offer_object(term);
  }

  void offer_numbers(const Term& term, Types types) {
    NumberLimits limits = {term.limits.value, (types & type::integer) != 0, (types & type::fraction) != 0};
    for (const RuleId id : term.rules) {
      for (const auto& [step, negated] : rules_[id].steps)
        (negated ? limits.no_multiple_of : limits.multiple_of).push_back(step);
    }
    if (limits == NumberLimits()) return offer({.kind = Kind::number});
    std::vector<NumberRange> ranges = number_ranges(limits);
    or_lacks(!ranges.empty(),
             limits.fractions ? "no number with at most 18 digits on each side of the point meets its limits"
                              : "no 64-bit integer meets its limits");
    for (NumberRange& range : ranges)
      offer({.kind = Kind::number, .range = std::make_shared<const NumberRange>(std::move(range))});
  }

  void offer_string(const Term& term) {
    Shape shape = counted(Kind::string, term.limits.length);
    PatternUses uses;
    RuleId patterned = rule_of(current_);
    for (const RuleId id : term.rules) {
      for (const Signed<PatternPointer>& use : rules_[id].patterns) {
        if (uses.empty()) patterned = id;
        if (!use.negated) shape.most = std::min(shape.most, use.constraint->longest());
        uses.push_back(use);
      }
    }
    sort_and_deduplicate(uses);
    const auto [known, added] = string_ids_.try_emplace({uses, shape.least, shape.most});
    if (added) {
      if (!uses.empty()) shape.language = language_of(uses, shape, patterned);
      if (!shape.language || shape.language->can_finish(0, 0)) known->second = add_shape(std::move(shape));
    }
    if (or_lacks(known->second.has_value(), "no string meets its pattern, format and lengths together"))
      offer(*known->second);
  }

  std::shared_ptr<const Language> language_of(const PatternUses& uses, const Shape& string, RuleId place) {
    size_t work = 0;
    auto language = in_context(rules_.place_of(place), [&] {
      std::shared_ptr<const Automaton> all;
      for (const Signed<PatternPointer>& use : uses) {
        all = all ? std::make_shared<const Automaton>(intersection(*all, *automaton_for(use)))
                  : automaton_for(use);
        work += all->states.size() * 40;
      }
      work += all->states.size() * string.least / 2;
      return std::make_shared<const Language>(all, string.least, string.most);
    });
    logic_.spend(work);
    return language;
  }

  void offer_array(const Term& term) {
    Shape shape = counted(Kind::array, term.limits.item_count);
    size_t fixed = 0;
    for (const RuleId id : term.rules) {
      fixed = std::max(fixed, rules_[id].first_items.size());
      shape.unique |= rules_[id].unique;
    }
    for (size_t index = 0; index < fixed; ++index)
      shape.members.push_back(
          {.node = node_for(logic_.item_rules(term.rules, index)), .required = index < shape.least});
    shape.rest = node_for(logic_.item_rules(term.rules, fixed));
    offer(std::move(shape));
  }

  void offer_object(const Term& term) {
    const Properties properties = logic_.properties_of(term);
    Shape shape = counted(Kind::object, term.limits.property_count);
    shape.required = static_cast<uint32_t>(properties.required.size());
    if (!or_lacks(!term.limits.property_count.empty() && shape.required <= shape.most,
                  "it needs more properties than maxProperties")) {
      return;
    }
    uint32_t required_after = shape.required;
    for (const std::string_view name : properties.names) {
      const bool required = properties.required.contains(name);
      required_after -= required;
      const NodeId node = node_for(logic_.property_rules(term.rules, name, Reading::all));
      shape.members.push_back({node, key_shape(name), required, required_after});
    }
    const bool needs_others = shape.least > properties.offered.size() && !properties.patterned;
    for (const KeyGroup& group : logic_.key_groups(term, properties.takes_others() || needs_others))
      shape.extras.push_back({node_for(group.key_rules), node_for(group.value_rules)});
    offer(std::move(shape));
  }

  void check_unique_arrays() const {
    for (NodeId node = 0; node < grammar_.nodes.size(); ++node) {
      for (const ShapeId id : grammar_.nodes[node].shapes) {
        const Shape& shape = grammar_.shapes[id];
        if (!shape.unique || shape.depth == impossible || can_be_unique(grammar_, shape)) continue;
        rules_.fail_at(rule_of(node),
                       fmt::format("\"uniqueItems\" needs {} different items, but they may run out. "
                                   "Lower minItems, or allow more values.",
                                   shape.least));
      }
    }
  }

  // Follows what is required down to the cause.
  [[noreturn]] void fail_unsatisfiable() const {
    NodeId node = Grammar::root;
    std::string wanted = "value";
    for (std::set<NodeId> seen; !grammar_.nodes[node].shapes.empty();) {
      const Shape& shape = grammar_.shapes[grammar_.nodes[node].shapes[0]];
      const std::optional<NodeId> need = deepest_need(grammar_, shape);
      const bool is_cause = need && grammar_.nodes[*need].depth == impossible;
      if (!is_cause && shape.kind == Kind::object && shape.least > shape.required)
        rules_.fail_at(rule_of(node), "no value satisfies it: it allows fewer properties than minProperties");
      if (!is_cause || !seen.insert(node).second) {
        rules_.fail_at(rule_of(node),
                       fmt::format("no value satisfies it: what it requires nests without end, or "
                                   "deeper than {}",
                                   max_depth));
      }
      wanted = "item";
      for (const Member& member : shape.members) {
        if (shape.kind != Kind::object || !member.required || member.node != need) continue;
        wanted =
            "value of the required property " + excerpt(parse_json(grammar_.shapes[member.key].literals[0]));
      }
      node = *need;
    }
    const std::string_view lack =
        rules_[rule_of(node)].limits.types == 0 ? "it allows nothing" : sources_[node].lack;
    rules_.fail_at(rule_of(node), fmt::format("no {} satisfies it: {}", wanted, lack));
  }

  Rules rules_;
  Logic logic_;
  Grammar grammar_;
  std::vector<Source> sources_;  // for each node
  std::map<std::set<RuleId>, NodeId> node_ids_;
  std::unordered_map<std::string_view, ShapeId> key_ids_;
  std::map<std::tuple<PatternUses, uint32_t, uint32_t>, std::optional<ShapeId>> string_ids_;
  NodeId current_ = 0;
};

}  // namespace

size_t Grammar::size_in_bytes() const {
  size_t bytes = 0;
  for (const Node& node : nodes) bytes += sizeof node + node.shapes.size() * sizeof(ShapeId);
  for (const Shape& shape : shapes) {
    bytes += sizeof shape + shape.members.size() * sizeof(Member);
    for (const std::string& text : shape.literals) bytes += sizeof(std::string) + text.size();
    if (shape.language) bytes += shape.language->size_in_bytes();
  }
  return bytes;
}

Grammar build_grammar(const Json& schema) { return Builder(schema).build(); }

Grammar build_regex_grammar(std::string_view regex) {
  return in_context("the regex", [&] {
    check_utf8(regex);
    size_t steps = 0;
    auto automaton =
        std::make_shared<const Automaton>(determinize(parse_regex(regex), Match::whole, Reading::all, steps));
    const Shape text = {.kind = Kind::text,
                        .language = std::make_shared<const Language>(std::move(automaton), 0, unbounded)};
    if (!text.language->can_finish(0, 0)) fail("no text matches it");
    return Grammar{.nodes = {{.shapes = {0}, .depth = 0}}, .shapes = {text}};
  });
}

}  // namespace attn_run::schema
