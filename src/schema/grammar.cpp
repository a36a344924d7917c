#include "grammar.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "attn_run/base/error.h"
#include "rules.h"

namespace attn_run::schema {
namespace {

using Kind = Shape::Kind;

// Alternatives multiply where they meet, so the work has a limit of its own.
constexpr size_t max_steps = 4'000'000;
constexpr size_t steps_per_entry = 10;  // for a term, shape or node that is kept

// Rules that all apply to one value, with each of their choices made.
struct Term {
  std::vector<RuleId> rules;
  Limits limits;
};

std::optional<Limits> intersect(const Limits& a, const Limits& b) {
  if (!(a.types & b.types) || (a.scalar && b.scalar && *a.scalar != *b.scalar)) return std::nullopt;
  return Limits{a.types & b.types, a.scalar ? a.scalar : b.scalar, a.value & b.value, a.length & b.length,
                a.item_count & b.item_count};
}

bool scalar_fits(const Limits& limits) {
  const Json& scalar = *limits.scalar;
  if (scalar.is_number()) return limits.value.contains(scalar.get<Bound>());
  if (!scalar.is_string()) return true;
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return limits.length.contains(
      std::ranges::count_if(scalar.get_ref<const std::string&>(), starts_character));
}

Shape counted(Kind kind, Interval count) {
  const auto clamp = [](Bound bound) {
    return static_cast<uint32_t>(std::clamp<Bound>(bound, 0, unbounded));
  };
  return {.kind = kind, .least = clamp(count.low), .most = clamp(count.high)};
}

class Builder {
 public:
  explicit Builder(const Json& schema) : rules_(read_rules(schema)), terms_(rules_.size()) {}

  Grammar build() {
    add_shape({.kind = Kind::extra_key});
    grammar_.nodes.emplace_back();
    sources_.emplace_back();
    node_for({0});
    for (current_ = Grammar::root; current_ < grammar_.nodes.size(); ++current_) fill_node();
    find_depths();
    if (grammar_.nodes[Grammar::root].depth == impossible) fail_unsatisfiable();
    return std::move(grammar_);
  }

 private:
  struct Source {
    std::vector<RuleId> rules;
    std::string_view lack = "its type, enum, const and anyOf leave no value";  // why it may have no shape
  };

  [[noreturn]] void fail_at(RuleId rule, std::string_view cause) const {
    fail("the schema at {}: {}", path_of(rules_, rule), cause);
  }

  void spend(size_t steps) {
    if ((steps_ += steps) <= max_steps) return;
    fail(
        "the schema's alternatives take more than the limit of {} steps to combine. Use fewer anyOf and enum "
        "beside other keywords.",
        with_commas(max_steps));
  }

  std::vector<Term> product(const std::vector<Term>& left, const std::vector<Term>& right) {
    spend(left.size() * right.size());
    std::vector<Term> terms;
    for (const Term& a : left) {
      for (const Term& b : right) {
        const std::optional<Limits> limits = intersect(a.limits, b.limits);
        if (!limits) continue;
        spend(steps_per_entry + a.rules.size() + b.rules.size());
        std::vector<RuleId>& rules = terms.emplace_back(Term{a.rules, *limits}).rules;
        for (const RuleId rule : b.rules) {
          if (std::ranges::find(a.rules, rule) == a.rules.end()) rules.push_back(rule);
        }
      }
    }
    return terms;
  }

  const std::vector<Term>& terms_of(RuleId id, size_t depth) {
    if (terms_[id]) return *terms_[id];
    if (depth == max_json_depth) {
      fail_at(id, fmt::format(
                      "$ref and anyOf lead in a circle, or deeper than the limit of {}, with no property or "
                      "item on the way",
                      max_json_depth));
    }
    std::vector<Term> terms = {{{id}, rules_[id].limits}};
    for (const std::vector<RuleId>& choice : rules_[id].choices) {
      std::vector<Term> options;
      for (const RuleId option : choice) {
        const std::vector<Term>& more = terms_of(option, depth + 1);
        spend(more.size());
        options.insert(options.end(), more.begin(), more.end());
      }
      terms = product(terms, options);
    }
    return terms_[id].emplace(std::move(terms));
  }

  // The node for a value that satisfies all of `rules`. It is filled when its turn comes.
  NodeId node_for(std::vector<RuleId> rules) {
    spend(steps_per_entry + rules.size());
    const auto [known, added] =
        node_ids_.emplace(std::set(rules.begin(), rules.end()), static_cast<NodeId>(grammar_.nodes.size()));
    if (added) {
      grammar_.nodes.emplace_back();
      sources_.push_back({std::move(rules)});
    }
    return known->second;
  }

  // The node for one member, to which each rule of `term` may give a rule.
  template <class Pick>
  NodeId member_node(const Term& term, Pick pick) {
    spend(term.rules.size());
    std::vector<RuleId> rules;
    for (const RuleId id : term.rules) {
      if (const std::optional<RuleId> rule = pick(rules_[id])) rules.push_back(*rule);
    }
    return node_for(std::move(rules));
  }

  ShapeId add_shape(Shape shape) {
    spend(steps_per_entry);
    if (shape.is_container()) shape.depth = impossible;
    grammar_.shapes.push_back(std::move(shape));
    return static_cast<ShapeId>(grammar_.shapes.size() - 1);
  }

  ShapeId literal(const Json& value) {
    const auto [known, added] = literal_ids_.emplace(value.dump(), 0);
    if (added) known->second = add_shape({.kind = Kind::literal, .text = known->first});
    return known->second;
  }

  void offer(ShapeId shape) { grammar_.nodes[current_].shapes.push_back(shape); }

  bool allows_some(Interval interval, std::string_view lack) {
    if (interval.low > interval.high) sources_[current_].lack = lack;
    return interval.low <= interval.high;
  }

  void fill_node() {
    std::vector<Term> terms(1);
    for (const RuleId rule : sources_[current_].rules) terms = product(terms, terms_of(rule, 0));
    for (const Term& term : terms) offer_shapes(term);
    std::vector<ShapeId>& shapes = grammar_.nodes[current_].shapes;
    std::ranges::sort(shapes);
    shapes.erase(std::unique(shapes.begin(), shapes.end()), shapes.end());
  }

  void offer_shapes(const Term& term) {
    const Limits& limits = term.limits;
    if (limits.scalar) {
      if (scalar_fits(limits)) return offer(literal(*limits.scalar));
      sources_[current_].lack = "no value of its enum or const is within its limits";
      return;
    }
    // Whoever lists properties and leaves out the type wants an object, though any number would be valid.
    Types implied = 0;
    for (const RuleId rule : term.rules) implied |= rules_[rule].implied;
    const Types types = limits.types == type::any && implied ? implied : limits.types;

    if (types & type::null) offer(literal(nullptr));
    if (types & type::boolean) {
      for (const bool value : {false, true}) offer(literal(value));
    }
    if (types & type::fraction) {
      offer_number(term);
    } else if (types & type::integer) {
      offer_integers(limits.value);
    }
    if ((types & type::string) && allows_some(limits.length, "minLength is above maxLength")) {
      offer(add_shape(counted(Kind::string, limits.length)));
    }
    if ((types & type::array) && allows_some(limits.item_count, "minItems is above maxItems"))
      offer_array(term);
    if (types & type::object) offer_object(term);
  }

  void offer_number(const Term& term) {
    for (const RuleId rule : term.rules) {
      const Interval& value = rules_[rule].limits.value;
      if (value == Interval{}) continue;
      fail_at(rule, fmt::format("\"{}\" is supported only for \"type\": \"integer\". Use that, or remove it.",
                                std::isinf(value.low) ? "maximum" : "minimum"));
    }
    offer(add_shape({.kind = Kind::number}));
  }

  void offer_integers(Interval value) {
    value = Interval{std::ceil(value.low), std::floor(value.high)} & Interval{INT64_MIN, INT64_MAX};
    if (!allows_some(value, "no 64-bit integer lies between minimum and maximum")) return;
    if (value.contains(0)) offer(literal(0));
    const auto digits = [](Bound bound) {
      return std::to_string(static_cast<uint64_t>(std::max<Bound>(bound, 1)));
    };
    for (const bool negative : {false, true}) {
      const Interval size = negative ? Interval{-value.high, -value.low} : value;
      if (size.high < 1) continue;
      offer(add_shape({.kind = Kind::integer,
                       .negative = negative,
                       .lowest = digits(size.low),
                       .highest = digits(size.high)}));
    }
  }

  void offer_array(const Term& term) {
    Shape shape = counted(Kind::array, term.limits.item_count);
    size_t fixed = 0;
    for (const RuleId rule : term.rules) fixed = std::max(fixed, rules_[rule].first_items.size());
    for (size_t index = 0; index < fixed; ++index) {
      shape.members.push_back({member_node(term, [&](const Rule& rule) {
        return index < rule.first_items.size() ? rule.first_items[index] : rule.items;
      })});
    }
    shape.rest = member_node(term, [](const Rule& rule) { return rule.items; });
    offer(add_shape(std::move(shape)));
  }

  void offer_object(const Term& term) {
    std::vector<std::string_view> names;  // the listed ones, then those that are only required
    std::set<std::string_view> required;
    bool listed = false;
    bool opened = false;
    for (const RuleId id : term.rules) {
      const Rule& rule = rules_[id];
      names.insert(names.end(), rule.property_order.begin(), rule.property_order.end());
      required.insert(rule.required.begin(), rule.required.end());
      listed |= rule.lists_properties;
      opened |= rule.additional.has_value();
    }
    for (const RuleId id : term.rules)
      names.insert(names.end(), rules_[id].required.begin(), rules_[id].required.end());
    spend(names.size());

    Shape shape = {.kind = Kind::object, .rest = Grammar::no_value};
    std::set<std::string_view> seen;
    for (const std::string_view name : names) {
      if (!seen.insert(name).second) continue;
      const NodeId node = member_node(term, [&](const Rule& rule) {
        const auto found = rule.properties.find(name);
        return found != rule.properties.end() ? found->second : rule.additional;
      });
      shape.members.push_back({node, literal(name), required.contains(name)});
      if (shape.members.back().required) shape.least = static_cast<uint32_t>(shape.members.size());
    }
    if (opened || !listed) shape.rest = member_node(term, [](const Rule& rule) { return rule.additional; });
    offer(add_shape(std::move(shape)));
  }

  // Of the nodes that a container cannot do without, the one that nests deepest.
  std::optional<NodeId> deepest_need(const Shape& shape) const {
    std::optional<NodeId> deepest;
    const auto need = [&](NodeId node) {
      if (!deepest || grammar_.nodes[node].depth > grammar_.nodes[*deepest].depth) deepest = node;
    };
    for (const Member& member : shape.members) {
      if (member.required) need(member.node);
    }
    if (shape.least > shape.members.size()) need(shape.rest);
    return deepest;
  }

  // Depths only fall, and round n settles those up to n.
  void find_depths() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto node = grammar_.nodes.rbegin(); node != grammar_.nodes.rend(); ++node) {
        for (const ShapeId id : node->shapes) {
          Shape& shape = grammar_.shapes[id];
          if (shape.is_container()) {
            const std::optional<NodeId> need = deepest_need(shape);
            shape.depth = std::min(impossible, 1 + (need ? grammar_.nodes[*need].depth : 0));
          }
          changed |= shape.depth < node->depth;
          node->depth = std::min(node->depth, shape.depth);
        }
      }
    }
  }

  // Follows what is required down to the cause.
  [[noreturn]] void fail_unsatisfiable() const {
    NodeId node = Grammar::root;
    std::string wanted = "value";
    for (std::set<NodeId> seen; !grammar_.nodes[node].shapes.empty();) {
      const Shape& shape = grammar_.shapes[grammar_.nodes[node].shapes[0]];
      const NodeId need = *deepest_need(shape);
      if (!seen.insert(node).second || grammar_.nodes[need].depth != impossible) {
        fail_at(sources_[node].rules[0],
                fmt::format("no value satisfies it: what it requires nests without end, or deeper than {}",
                            max_depth));
      }
      wanted = "item";
      for (const Member& member : shape.members) {
        if (shape.kind != Kind::object || !member.required || member.node != need) continue;
        wanted = "value of the required property " + excerpt(parse_json(grammar_.shapes[member.key].text));
      }
      node = need;
    }
    const RuleId rule = sources_[node].rules[0];
    const std::string_view lack = rules_[rule].limits.types == 0 ? "it allows nothing" : sources_[node].lack;
    fail_at(rule, fmt::format("no {} satisfies it: {}", wanted, lack));
  }

  const std::vector<Rule> rules_;
  std::vector<std::optional<std::vector<Term>>> terms_;  // for each rule
  Grammar grammar_;
  std::vector<Source> sources_;  // for each node
  std::map<std::set<RuleId>, NodeId> node_ids_;
  std::unordered_map<std::string, ShapeId> literal_ids_;
  NodeId current_ = 0;
  size_t steps_ = 0;
};

}  // namespace

Grammar build_grammar(const Json& schema) { return Builder(schema).build(); }

}  // namespace attn_run::schema
