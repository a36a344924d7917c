// What the statement and expression parsers share: the place in the tokens, and the making of nodes.
#pragma once

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "parser.h"

namespace attn_run::jinja {

class Cursor {
 public:
  explicit Cursor(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  const Token& next() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }

  bool sees(Token::Kind kind) const { return peek().kind == kind; }

  // `word` is a name or a symbol.
  bool sees(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
  }

  bool accept(std::string_view word) {
    const bool found = sees(word);
    at_ += found;
    return found;
  }

  void expect(std::string_view word) {
    if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
  }

  const std::string& name() {
    if (!sees(Token::Kind::name)) fail_expecting("a name");
    return next().text;
  }

  void close_tag() {
    if (!sees(Token::Kind::close)) fail_expecting("the end of the tag");
    next();
  }

  [[noreturn]] void fail_expecting(std::string_view wanted) const {
    fail_at(peek().line,
            fmt::format("expected {}, but found '{}'.", wanted, printable(peek().text.substr(0, 40))));
  }

  // A node on the line of the last token taken.
  template <class... Children>
  Node node(Syntax syntax, std::string_view text = {}, Children... children) const {
    Node parent{syntax, tokens_[std::clamp<size_t>(at_, 1, tokens_.size()) - 1].line, std::string(text)};
    (adopt(parent, std::move(children)), ...);
    return parent;
  }

  Node constant(const Value& value) const {
    Node leaf = node(Syntax::constant);
    leaf.constant = value;
    return leaf;
  }

  void raise_above(Node& parent, const Node& child) const {
    parent.height = std::max(parent.height, child.height + 1);
    check_depth(parent.height);
  }

  void adopt(Node& parent, Node child) const {
    raise_above(parent, child);
    parent.children.push_back(std::move(child));
  }

  // Calls `read` one level further down.
  Node nested(auto&& read) {
    check_depth(++depth_);
    Node result = read();
    --depth_;
    return result;
  }

 private:
  void check_depth(size_t depth) const {
    if (depth > max_depth)
      fail_at(peek().line, fmt::format("it nests past the depth limit of {}.", max_depth));
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

// Expressions, from the loosest binding to the tightest.
class ExpressionParser : public Cursor {
 public:
  using Cursor::Cursor;

  // One expression, or a tuple of several without brackets.
  Node expressions();
  Node expression();
  Node disjunction();
  // What follows a `|`.
  Node filter(Node subject);

  // Calls `read` for each item of a list with commas, and takes the closing bracket.
  void items_until(std::string_view bracket, auto&& read) {
    while (!accept(bracket)) {
      read();
      if (!sees(bracket) && !accept(",")) fail_expecting(fmt::format("',' or '{}'", bracket));
    }
  }

 private:
  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(size_t level);
  Node filtered();
  Node signed_operand();
  Node operand();
  Node primary();
  Node number();
  Node test(Node subject);
  Node subscript(Node object);
  Node with_arguments(Node call, Function function);
};

}  // namespace attn_run::jinja
