#pragma once

#include <string>
#include <vector>

#include "functions.h"
#include "lexer.h"

namespace attn_run::jinja {

// Each comment lists the node's children. [name] is Node::text.
enum class Syntax {
  // Expressions
  constant,
  string,       // [value]
  variable,     // [name]
  list,         // items
  tuple,        // items
  dict,         // key, value, key, value...
  item,         // object, key; also for object.key
  slice,        // object, start, stop, step
  call,         // [name] arguments
  method,       // [name] object, arguments
  filter,       // [name] subject, arguments
  test,         // [name] subject, arguments
  keyword,      // [name] value
  arithmetic,   // [symbol] left, right
  comparison,   // first operand, then a test holding each further one
  negation,     // operand
  conjunction,  // left, right
  disjunction,  // left, right
  choice,       // condition, value if true, value if false
  capture,      // body
  // Statements
  body,        // statements
  output,      // value
  branch,      // condition, body, condition, body...
  loop,        // target, items, condition, body, body for no items
  assignment,  // target, value
  macro,       // [name] a keyword holding each parameter's default, body
  break_loop,
  continue_loop,
};

struct Node {
  Syntax syntax;
  size_t line = 0;
  std::string text;
  std::vector<Node> children;
  size_t height = 1;
  Value constant;
  Function function = nullptr;  // of a call, method, filter or test, if we have it

  const Node& operator[](size_t child) const { return children[child]; }
};

// Whether it is a test or filter whose subject may be missing.
inline bool asks_if_missing(const Node& node) {
  return (node.syntax == Syntax::test || node.syntax == Syntax::filter) &&
         (node.text == "defined" || node.text == "undefined" || node.text == "default" || node.text == "d");
}

// The template's body.
Node parse(std::vector<Token> tokens);

}  // namespace attn_run::jinja
