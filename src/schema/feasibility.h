// Which shapes can be written out at all. The parser enters no other, which is why it meets no dead end.
#pragma once

#include <optional>

#include "grammar.h"

namespace attn_run::schema {

// How many different values `node` surely has, counting no further than `enough`. It needs the depths.
uint64_t count_values(const Grammar& grammar, NodeId node, uint64_t enough);

// Sets each extra's capacity, and the depth of each shape and node.
void find_depths(Grammar& grammar);

// Of the nodes that a container cannot do without, the one that nests deepest.
std::optional<NodeId> deepest_need(const Grammar& grammar, const Shape& shape);

// Whether the items that an array must have can all differ, whatever the earlier ones are.
bool can_be_unique(const Grammar& grammar, const Shape& array);

}  // namespace attn_run::schema
