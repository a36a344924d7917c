// A schema with its intersections worked out: each place for a value is a plain list of alternatives.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run::schema {

using ShapeId = uint32_t;
using NodeId = uint32_t;

// How deep a value may nest, so that a result line around it stays within the limit.
inline constexpr uint32_t max_depth = max_json_depth - 1;
inline constexpr uint32_t impossible = max_depth + 1;
inline constexpr uint32_t unbounded = UINT32_MAX;

struct Member {
  NodeId node = 0;
  ShapeId key = 0;  // a literal; in objects only
  bool required = true;
};

// One form that a value may take.
struct Shape {
  enum class Kind : uint8_t {
    literal,
    string,
    extra_key,  // the name of a property that the schema does not list
    integer,    // of one sign, and not 0
    number,
    array,
    object
  };

  Kind kind;
  std::string text;  // a literal as it is written

  bool negative = false;
  std::string lowest;  // the digits of an integer's least and greatest magnitude
  std::string highest;

  // A string's code points, an array's items, or the place among `members` from which an object may end.
  uint32_t least = 0;
  uint32_t most = unbounded;

  std::vector<Member> members;
  NodeId rest = 0;  // for what follows the members

  uint32_t depth = 0;  // the least nesting that it needs, or `impossible`

  bool is_container() const { return kind == Kind::array || kind == Kind::object; }
  NodeId node_at(size_t index) const { return index < members.size() ? members[index].node : rest; }
};

// A place for a value.
struct Node {
  std::vector<ShapeId> shapes;  // sorted
  uint32_t depth = impossible;  // the least of theirs
};

struct Grammar {
  static constexpr NodeId no_value = 0;
  static constexpr NodeId root = 1;
  static constexpr ShapeId extra_key = 0;

  std::vector<Node> nodes;
  std::vector<Shape> shapes;
};

Grammar build_grammar(const Json& schema);

}  // namespace attn_run::schema
