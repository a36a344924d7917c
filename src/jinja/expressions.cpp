#include <array>

#include "cursor.h"

namespace attn_run::jinja {

using Kind = Token::Kind;

Node ExpressionParser::expressions() {
  Node first = expression();
  if (!sees(",")) return first;
  Node tuple = node(Syntax::tuple, {}, std::move(first));
  while (accept(",") && !sees(")") && !sees(Kind::close)) adopt(tuple, expression());
  return tuple;
}

Node ExpressionParser::expression() {
  return nested([&] {
    Node value = disjunction();
    while (accept("if")) {
      Node condition = disjunction();
      Node otherwise = accept("else") ? expression() : constant(Undefined{});
      value = node(Syntax::choice, {}, std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
  });
}

Node ExpressionParser::disjunction() {
  Node left = conjunction();
  while (accept("or")) left = node(Syntax::disjunction, {}, std::move(left), conjunction());
  return left;
}

Node ExpressionParser::conjunction() {
  Node left = negation();
  while (accept("and")) left = node(Syntax::conjunction, {}, std::move(left), negation());
  return left;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  return node(Syntax::negation, {}, nested([&] { return negation(); }));
}

Node ExpressionParser::comparison() {
  const auto relation = [&]() -> std::string_view {
    for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
      if (accept(symbol)) return symbol;
    }
    return sees("in", 1) && accept("not") && accept("in") ? "not in" : "";
  };
  Node first = arithmetic(0);
  std::string_view symbol = relation();
  if (symbol.empty()) return first;
  Node chain = node(Syntax::comparison, {}, std::move(first));
  for (; !symbol.empty(); symbol = relation()) {
    Node link = node(Syntax::test, symbol, arithmetic(0));
    link.function = find_test(symbol);
    adopt(chain, std::move(link));
  }
  return chain;
}

Node ExpressionParser::arithmetic(size_t level) {
  static constexpr std::array<std::array<std::string_view, 4>, 4> levels = {
      {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};
  if (level == levels.size()) return filtered();
  Node left = arithmetic(level + 1);
  while (std::ranges::any_of(levels[level], [&](auto symbol) { return sees(symbol); })) {
    const std::string& symbol = next().text;
    left = node(Syntax::arithmetic, symbol, std::move(left), arithmetic(level + 1));
  }
  return left;
}

Node ExpressionParser::filtered() {
  Node value = signed_operand();
  while (sees("|") || sees("is")) {
    value = next().text == "|" ? filter(std::move(value)) : test(std::move(value));
  }
  return value;
}

Node ExpressionParser::signed_operand() {
  if (!sees("-") && !sees("+")) return operand();
  const int64_t sign = next().text == "-" ? -1 : 1;
  return node(Syntax::arithmetic, "*", constant(sign), nested([&] { return signed_operand(); }));
}

Node ExpressionParser::operand() {
  Node value = primary();
  while (true) {
    if (accept("[")) {
      value = subscript(std::move(value));
    } else if (!accept(".")) {
      return value;
    } else if (sees("(", 1)) {
      const std::string& method = name();
      value = with_arguments(node(Syntax::method, method, std::move(value)), find_method(method));
    } else {
      Node key = sees(Kind::number) ? number() : node(Syntax::string, name());
      value = node(Syntax::item, {}, std::move(value), std::move(key));
    }
  }
}

Node ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(None{});
  if (sees(Kind::number)) return number();
  if (sees(Kind::name)) {
    const std::string& word = name();
    return sees("(") ? with_arguments(node(Syntax::call, word), find_global(word))
                     : node(Syntax::variable, word);
  }
  Node value = node(Syntax::string);
  if (sees(Kind::string)) {
    while (sees(Kind::string)) value.text += next().text;
  } else if (accept("(")) {
    value = sees(")") ? node(Syntax::tuple) : expressions();
    expect(")");
  } else if (accept("[")) {
    value.syntax = Syntax::list;
    items_until("]", [&] { adopt(value, expression()); });
  } else if (accept("{")) {
    value.syntax = Syntax::dict;
    items_until("}", [&] {
      adopt(value, expression());
      expect(":");
      adopt(value, expression());
    });
  } else {
    fail_expecting("a value");
  }
  return value;
}

Node ExpressionParser::number() {
  const Value value = parse_number(peek().text);
  if (!value.is_number()) fail_expecting("a number that fits in 64 bits");
  next();
  return constant(value);
}

Node ExpressionParser::filter(Node subject) {
  const std::string& word = name();
  return with_arguments(node(Syntax::filter, word, std::move(subject)), find_filter(word));
}

Node ExpressionParser::test(Node subject) {
  const bool is_negated = accept("not");
  const std::string& word = name();
  const bool is_operator = sees("else") || sees("or") || sees("and") || sees("if");
  const bool has_bare_argument = (sees(Kind::name) && !is_operator) || sees(Kind::string) ||
                                 sees(Kind::number) || sees("[") || sees("{");
  Node call = with_arguments(node(Syntax::test, word, std::move(subject)), find_test(word));
  if (has_bare_argument) adopt(call, nested([&] { return operand(); }));
  if (is_negated) return node(Syntax::negation, {}, std::move(call));
  return call;
}

Node ExpressionParser::subscript(Node object) {
  const auto bound = [&] { return sees(":") || sees("]") ? constant(None{}) : expression(); };
  Node result = node(Syntax::item, {}, std::move(object));
  adopt(result, sees(":") ? constant(None{}) : expression());
  if (accept(":")) {
    result.syntax = Syntax::slice;
    adopt(result, bound());
    adopt(result, accept(":") ? bound() : constant(None{}));
  }
  expect("]");
  return result;
}

Node ExpressionParser::with_arguments(Node call, Function function) {
  call.function = function;
  if (!accept("(")) return call;
  items_until(")", [&] {
    if (!sees("=", 1)) return adopt(call, expression());
    const std::string& keyword = name();
    next();
    adopt(call, node(Syntax::keyword, keyword, expression()));
  });
  return call;
}

}  // namespace attn_run::jinja
