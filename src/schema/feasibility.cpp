#include "feasibility.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace attn_run::schema {
namespace {

constexpr uint64_t most_counted = 100'000;
constexpr size_t most_compared = 100;  // slots of a tuple, each with each

// `literals` for null, true and false, which have no other shape.
Shape::Kind kind_of_literal(const std::string& text) {
  return text[0] == '"' ? Shape::Kind::string : text[0] >= 'a' ? Shape::Kind::literals : Shape::Kind::number;
}

class ValueCounter {
 public:
  ValueCounter(const Grammar& grammar, uint64_t enough)
      : grammar_(grammar), enough_(std::min(enough, most_counted)) {}

  // Shapes may overlap, so only those of different kinds or signs add up. A value that holds one of its own
  // node is not counted, since it might need more of them than there are.
  uint64_t count(NodeId node) {
    const auto [known, added] = counts_.try_emplace(node, 0);
    if (!added || depth_ == max_depth) return known->second;
    ++depth_;
    std::map<int, uint64_t> by_kind;
    for (const ShapeId id : grammar_.nodes[node].shapes) {
      const Shape& shape = grammar_.shapes[id];
      if (shape.kind == Shape::Kind::literals) {
        count_literals(shape, by_kind);
      } else if (shape.depth != impossible) {
        uint64_t& most = by_kind[shape.range && shape.range->negative ? -1 : static_cast<int>(shape.kind)];
        most = std::max(most, count(shape));
      }
    }
    --depth_;
    uint64_t total = 0;
    for (const auto& [kind, values] : by_kind) total += values;
    return known->second = std::min(total, enough_);
  }

 private:
  static void count_literals(const Shape& shape, std::map<int, uint64_t>& by_kind) {
    std::map<int, uint64_t> counts;
    std::set<double> numbers;  // 1 and 1.0 are one
    for (const std::string& text : shape.literals) {
      const Shape::Kind kind = kind_of_literal(text);
      if (kind == Shape::Kind::number && !numbers.insert(number_in(text)).second) continue;
      ++counts[kind == Shape::Kind::number && number_in(text) < 0 ? -1 : static_cast<int>(kind)];
    }
    for (const auto& [kind, values] : counts) by_kind[kind] = std::max(by_kind[kind], values);
  }

  uint64_t count(const Shape& shape) {
    if (shape.language) return shape.language->count(enough_);
    if (shape.range) return shape.range->count(shape.range->low, shape.range->high, enough_);
    if (!shape.is_container()) return shape.most == 0 ? 1 : enough_;
    return shape.kind == Shape::Kind::array ? count_arrays(shape) : count_objects(shape);
  }

  // Each beginning stands for at least one array of its own.
  uint64_t count_arrays(const Shape& shape) {
    uint64_t ended = 0;
    uint64_t beginnings = 1;
    for (size_t index = 0; index < std::min<size_t>(shape.most, shape.members.size() + 64); ++index) {
      const NodeId item = shape.node_at(index);
      const uint64_t taken = shape.unique ? index : 0;
      const uint64_t values = grammar_.nodes[item].depth == impossible ? 0 : count(item);
      if (values <= taken && index >= shape.least) break;
      // Such as a tuple of constants, whose slots are few but apart.
      if (values <= taken) return values > 0 && index < shape.members.size();
      if (index >= shape.least) ended += beginnings;
      beginnings = std::min(enough_, beginnings * (values - taken));
    }
    return ended + beginnings;
  }

  uint64_t count_objects(const Shape& shape) {
    const bool any_count = shape.least <= shape.required && shape.most == unbounded;
    uint64_t ways = 1;
    for (const Member& member : shape.members) {
      if (grammar_.nodes[member.node].depth == impossible || !(member.required || any_count)) continue;
      ways = std::min(enough_, ways * (count(member.node) + !member.required));
    }
    for (const Extra& extra : shape.extras) {
      if (shape.most <= shape.required || grammar_.nodes[extra.node].depth == impossible) continue;
      const uint64_t keys = count(extra.key);
      if (keys == enough_) return enough_;
    }
    return ways;
  }

  const Grammar& grammar_;
  const uint64_t enough_;
  std::map<NodeId, uint64_t> counts_;
  uint32_t depth_ = 0;
};

bool may_share_a_value(const Grammar& grammar, NodeId a, NodeId b, int levels);

bool may_share_a_literal(const Shape& literals, const Shape& other) {
  return std::ranges::any_of(literals.literals, [&](const std::string& text) {
    const Shape::Kind kind = kind_of_literal(text);
    if (other.kind != Shape::Kind::literals) return kind == other.kind;
    if (kind != Shape::Kind::number) return std::ranges::binary_search(other.literals, text);
    return other.literals.size() > most_compared ||
           std::ranges::any_of(other.literals, [&](const std::string& one) {
             return kind_of_literal(one) == kind && number_in(one) == number_in(text);
           });
  });
}

bool may_share_a_value(const Grammar& grammar, const Shape& a, const Shape& b, int levels) {
  if (a.kind == Shape::Kind::literals) return may_share_a_literal(a, b);
  if (b.kind == Shape::Kind::literals) return may_share_a_literal(b, a);
  if (a.kind != b.kind) return false;
  for (size_t index = 0; levels > 0 && index < std::min(a.members.size(), b.members.size()); ++index) {
    const Member& left = a.members[index];
    const Member& right = b.members[index];
    if (left.required && left.key == right.key &&
        !may_share_a_value(grammar, left.node, right.node, levels - 1))
      return false;
  }
  return true;
}

// No only where they differ in type, in their literals, or in those of a member. Many alternatives count as
// yes.
bool may_share_a_value(const Grammar& grammar, NodeId a, NodeId b, int levels) {
  const std::vector<ShapeId>& left = grammar.nodes[a].shapes;
  const std::vector<ShapeId>& right = grammar.nodes[b].shapes;
  if (left.size() > 2 || right.size() > 2) return true;
  return std::ranges::any_of(left, [&](ShapeId one) {
    return std::ranges::any_of(right, [&](ShapeId other) {
      return may_share_a_value(grammar, grammar.shapes[one], grammar.shapes[other], levels);
    });
  });
}

// The least depth at which an object's optional members and extras make up its minProperties.
uint32_t depth_of_optional(const Grammar& grammar, const Shape& object) {
  if (object.least <= object.required) return 0;
  std::map<uint32_t, uint64_t> by_depth;
  for (const Member& member : object.members) by_depth[grammar.nodes[member.node].depth] += !member.required;
  for (const Extra& extra : object.extras) by_depth[grammar.nodes[extra.node].depth] += extra.capacity;
  uint64_t total = object.required;
  for (const auto& [depth, count] : by_depth) {
    if ((total += count) >= object.least) return depth;
  }
  return impossible;
}

uint32_t container_depth(const Grammar& grammar, const Shape& shape) {
  const std::optional<NodeId> need = deepest_need(grammar, shape);
  uint32_t inner = need ? grammar.nodes[*need].depth : 0;
  if (shape.kind == Shape::Kind::object) inner = std::max(inner, depth_of_optional(grammar, shape));
  return std::min(impossible, inner + 1);
}

void find_capacities(Grammar& grammar) {
  for (Shape& shape : grammar.shapes) {
    // A listed name may be among the keys, and cannot come again.
    const uint64_t listed = shape.members.size();
    for (Extra& extra : shape.extras) {
      if (shape.least <= shape.required) continue;
      const uint64_t keys = count_values(grammar, extra.key, shape.least + listed);
      extra.capacity = static_cast<uint32_t>(keys - std::min(keys, listed));
    }
  }
}

}  // namespace

uint64_t count_values(const Grammar& grammar, NodeId node, uint64_t enough) {
  return ValueCounter(grammar, enough).count(node);
}

std::optional<NodeId> deepest_need(const Grammar& grammar, const Shape& shape) {
  std::optional<NodeId> deepest;
  const auto need = [&](NodeId node) {
    if (!deepest || grammar.nodes[node].depth > grammar.nodes[*deepest].depth) deepest = node;
  };
  for (const Member& member : shape.members) {
    if (member.required) need(member.node);
  }
  if (shape.kind == Shape::Kind::array && shape.least > shape.members.size()) need(shape.rest);
  return deepest;
}

// Depths only fall, and round n settles those up to n.
void find_depths(Grammar& grammar) {
  find_capacities(grammar);
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto node = grammar.nodes.rbegin(); node != grammar.nodes.rend(); ++node) {
      for (const ShapeId id : node->shapes) {
        Shape& shape = grammar.shapes[id];
        if (shape.is_container()) shape.depth = container_depth(grammar, shape);
        changed |= shape.depth < node->depth;
        node->depth = std::min(node->depth, shape.depth);
      }
    }
  }
}

bool can_be_unique(const Grammar& grammar, const Shape& array) {
  const size_t listed = array.members.size();
  for (size_t index = 1; index < array.least; ++index) {
    if (index > listed) index = array.least - 1;  // the rest are alike, so the last decides
    const NodeId node = array.node_at(index);
    size_t rivals = index;
    for (size_t earlier = 0; earlier < std::min(index, listed) && listed <= most_compared; ++earlier)
      rivals -= !may_share_a_value(grammar, array.members[earlier].node, node, 2);
    if (rivals > 0 && count_values(grammar, node, rivals + 1) <= rivals) return false;
  }
  return true;
}

}  // namespace attn_run::schema
