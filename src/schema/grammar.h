// A schema with its logic worked out: each place for a value is a plain list of alternatives.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"
#include "automaton.h"
#include "numbers.h"

namespace attn_run::schema {

using ShapeId = uint32_t;
using NodeId = uint32_t;

// How deep a value may nest, so that a result line around it stays within the limit.
inline constexpr uint32_t max_depth = max_json_depth - 1;
inline constexpr uint32_t impossible = max_depth + 1;

struct Member {
  NodeId node = 0;
  ShapeId key = 0;  // one literal; in objects only
  bool required = true;
  uint32_t required_after = 0;  // how many later members are
};

// Properties that the schema does not list by name.
struct Extra {
  NodeId key = 0;
  NodeId node = 0;
  uint32_t capacity = 0;  // how many different keys there surely are, counted as far as the object needs
};

// One form that a value may take.
struct Shape {
  enum class Kind : uint8_t {
    literals,
    string,
    text,  // a regex's, with no quotes or escapes
    number,
    array,
    object
  };

  Kind kind;
  std::vector<std::string> literals;         // as they are written, sorted
  std::shared_ptr<const Language> language;  // of a text, or of a string with a pattern or format
  std::shared_ptr<const NumberRange> range;  // of a number with limits

  // A string's code points, an array's items, or an object's properties.
  uint32_t least = 0;
  uint32_t most = unbounded;

  std::vector<Member> members;
  NodeId rest = 0;  // for the items after the members
  bool unique = false;
  std::vector<Extra> extras;
  uint32_t required = 0;  // how many members are

  uint32_t depth = 0;  // the least nesting that it needs, or `impossible`

  bool is_container() const { return kind == Kind::array || kind == Kind::object; }
  bool is_free_string() const { return kind == Kind::string && !language; }

  // In an object, the extras are numbered after the members.
  NodeId node_at(size_t index) const {
    if (index < members.size()) return members[index].node;
    return kind == Kind::array ? rest : extras[index - members.size()].node;
  }
};

// A place for a value.
struct Node {
  std::vector<ShapeId> shapes;  // sorted
  uint32_t depth = impossible;  // the least of theirs
};

struct Grammar {
  static constexpr NodeId root = 0;

  std::vector<Node> nodes;
  std::vector<Shape> shapes;

  size_t size_in_bytes() const;
};

Grammar build_grammar(const Json& schema);
Grammar build_regex_grammar(std::string_view regex);

}  // namespace attn_run::schema
