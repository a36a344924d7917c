#include "feasibility.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace attn_run::schema {
namespace {

constexpr uint64_t most_counted = 100'000;

class ValueCounter {
 public:
  ValueCounter(const Grammar& grammar, uint64_t enough)
      : grammar_(grammar), enough_(std::min(enough, most_counted)) {}

  // Shapes may overlap, so only those of different kinds or signs add up.
  uint64_t count(NodeId node) {
    const auto [known, added] = counts_.try_emplace(node, 1);
    if (!added || counts_.size() > 1000) return known->second;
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
    uint64_t total = 0;
    for (const auto& [kind, values] : by_kind) total += values;
    return known->second = std::min(total, enough_);
  }

 private:
  static void count_literals(const Shape& shape, std::map<int, uint64_t>& by_kind) {
    std::map<int, uint64_t> counts;
    std::set<double> numbers;  // 1 and 1.0 are one
    for (const std::string& text : shape.literals) {
      const Shape::Kind kind = text[0] == '"'   ? Shape::Kind::string
                               : text[0] >= 'a' ? shape.kind
                                                : Shape::Kind::number;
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

  // Those of the greatest length that is sure to be possible.
  uint64_t count_arrays(const Shape& shape) {
    uint64_t ways = 1;
    for (size_t index = 0; index < std::min<size_t>(shape.most, 64) && ways < enough_; ++index) {
      const NodeId item = shape.node_at(index);
      const uint64_t taken = shape.unique ? index : 0;
      const uint64_t values = grammar_.nodes[item].depth == impossible ? 0 : count(item);
      if (values <= taken) break;
      ways = ways * (values - taken) + (index >= shape.least);
    }
    return ways;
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
};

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
  for (size_t index = 1; index < array.least; ++index) {
    if (index > array.members.size()) index = array.least - 1;  // the rest are alike, so the last decides
    if (count_values(grammar, array.node_at(index), index + 1) <= index) return false;
  }
  return true;
}

}  // namespace attn_run::schema
