#include <utility>

#include "cursor.h"

namespace attn_run::jinja {
namespace {

using Kind = Token::Kind;

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Statements, up to the end or to a tag named in `enders`, whose name is then the next token.
  Node body(std::initializer_list<std::string_view> enders, size_t first_line) {
    return nested([&] {
      Node statements = node(Syntax::body);
      while (!sees(Kind::end)) {
        const Token& token = next();
        if (token.kind == Kind::text) {
          adopt(statements, node(Syntax::output, {}, node(Syntax::string, token.text)));
          continue;
        }
        const bool is_block = token.kind == Kind::open_block;
        if (is_block && std::ranges::any_of(enders, [&](auto word) { return sees(word); })) return statements;
        adopt(statements, is_block ? statement() : node(Syntax::output, {}, expressions()));
        close_tag();
      }
      if (enders.size() > 0) fail_at(first_line, fmt::format("this block has no '{}'.", *enders.begin()));
      return statements;
    });
  }

 private:
  // Each statement is read up to the closing mark of its last tag.
  Node statement() {
    if (accept("if")) return branch();
    if (accept("for")) return loop();
    if (accept("set")) return assignment();
    if (accept("macro")) return macro();
    if (accept("filter")) return node(Syntax::output, {}, captured("endfilter", true));
    if (accept("generation")) return node(Syntax::output, {}, captured("endgeneration", false));
    if (in_loop_ && accept("break")) return node(Syntax::break_loop);
    if (in_loop_ && accept("continue")) return node(Syntax::continue_loop);
    const size_t line = peek().line;
    const std::string& word = name();
    const bool is_known =
        word.starts_with("end") || word == "else" || word == "elif" || word == "break" || word == "continue";
    fail_at(line, fmt::format("the tag '{}' is {}.", word, is_known ? "out of place" : "not supported"));
  }

  // Closes the current tag, then reads a body.
  Node block(std::initializer_list<std::string_view> enders, bool in_loop) {
    const size_t line = peek().line;
    close_tag();
    const bool outer = std::exchange(in_loop_, in_loop);
    Node statements = body(enders, line);
    in_loop_ = outer;
    return statements;
  }

  Node branch() {
    Node result = node(Syntax::branch);
    do {
      adopt(result, expressions());
      adopt(result, block({"endif", "elif", "else"}, in_loop_));
    } while (accept("elif"));
    if (accept("else")) {
      adopt(result, constant(true));
      adopt(result, block({"endif"}, in_loop_));
    }
    expect("endif");
    return result;
  }

  Node loop() {
    Node result = node(Syntax::loop, {}, target());
    expect("in");
    adopt(result, disjunction());
    adopt(result, accept("if") ? expression() : constant(true));
    adopt(result, block({"endfor", "else"}, true));
    adopt(result, accept("else") ? block({"endfor"}, in_loop_) : node(Syntax::body));
    expect("endfor");
    return result;
  }

  // One name, or several to unpack into.
  Node target() {
    const bool has_brackets = accept("(");
    Node names = node(Syntax::variable, name());
    if (sees(",")) names = node(Syntax::tuple, {}, std::move(names));
    while (accept(",")) adopt(names, node(Syntax::variable, name()));
    if (has_brackets) expect(")");
    return names;
  }

  Node assignment() {
    Node place = target();
    if (accept(".")) place = node(Syntax::item, {}, std::move(place), node(Syntax::string, name()));
    Node result = node(Syntax::assignment, {}, std::move(place));
    adopt(result, accept("=") ? expressions() : captured("endset", accept("|")));
    return result;
  }

  // A block's text as a value, passed through the filters in its opening tag.
  Node captured(std::string_view ender, bool has_filter) {
    Node value = node(Syntax::capture);
    for (; has_filter; has_filter = accept("|")) value = filter(std::move(value));
    Node statements = block({ender}, false);
    expect(ender);
    fill_capture(value, std::move(statements));
    return value;
  }

  void fill_capture(Node& value, Node statements) {
    if (value.syntax == Syntax::capture) return adopt(value, std::move(statements));
    fill_capture(value.children[0], std::move(statements));
    raise_above(value, value[0]);
  }

  Node macro() {
    Node result = node(Syntax::macro, name());
    expect("(");
    items_until(")", [&] {
      const std::string& parameter = name();
      adopt(result, node(Syntax::keyword, parameter, accept("=") ? expression() : constant(Undefined{})));
    });
    adopt(result, block({"endmacro"}, false));
    expect("endmacro");
    return result;
  }

  bool in_loop_ = false;
};

}  // namespace

Node parse(std::vector<Token> tokens) { return Parser(std::move(tokens)).body({}, 1); }

}  // namespace attn_run::jinja
