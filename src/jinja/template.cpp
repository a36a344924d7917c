#include "attn_run/jinja/template.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "evaluator.h"

namespace attn_run::jinja {
namespace {

// Walks a template in the order that it runs, to find the variables that it expects to be given.
class VariableFinder {
 public:
  explicit VariableFinder(Dialect dialect) : dialect_(dialect) {}

  // `sure`: the node runs for any input, and fails if it is a variable that is missing.
  void visit(const Node& node, bool sure = false) {
    switch (node.syntax) {
      case Syntax::variable:
        if (!bound_.contains(node.text)) note(node.text, sure);
        return;
      case Syntax::assignment: visit(node[1], sure); return bind(node[0]);
      case Syntax::loop:
        visit(node[1], sure);
        scoped([&] {
          bind(node[0]);
          bind_name("loop");
          visit(node[2]);
          visit(node[3]);
        });
        return scoped([&] { visit(node[4]); });
      case Syntax::macro:
        bind_name(node.text);
        return scoped([&] {
          for (const Node& child : node.children) {
            visit(child);
            if (child.syntax == Syntax::keyword) bind_name(child.text);
          }
        });
      case Syntax::capture: return scoped([&] { visit(node[0], sure); });
      default:
        if (is_field_of_row(node)) return note(node[1].text, sure);
        for (size_t child = 0; child < node.children.size(); ++child)
          visit(node[child], sure && needs(node, child));
    }
  }

  std::vector<std::string> variables;
  std::vector<std::string> required;

 private:
  bool is_field_of_row(const Node& node) const {
    return dialect_ == Dialect::row && node.syntax == Syntax::item && node[0].syntax == Syntax::variable &&
           node[0].text == whole_row && !bound_.contains(whole_row) && node[1].syntax == Syntax::string;
  }

  bool needs(const Node& node, size_t child) const {
    constexpr std::array conditional{Syntax::branch, Syntax::choice, Syntax::conjunction,
                                     Syntax::disjunction};
    if (child > 0) return std::ranges::count(conditional, node.syntax) == 0;
    return !asks_if_missing(node) || !(node[0].syntax == Syntax::variable || is_field_of_row(node[0]));
  }

  void note(std::string_view name, bool sure) {
    const auto [entry, is_new] = is_required_.emplace(name, false);
    if (is_new) variables.emplace_back(name);
    if (sure && !std::exchange(entry->second, true)) required.emplace_back(name);
  }

  void bind(const Node& target) {
    if (target.syntax == Syntax::item) return visit(target[0]);
    if (target.syntax == Syntax::variable) bind_name(target.text);
    for (const Node& part : target.children) bind(part);
  }

  void bind_name(std::string_view name) {
    if (bound_.insert(name).second) binding_order_.push_back(name);
  }

  void scoped(auto&& walk) {
    const size_t outer = binding_order_.size();
    walk();
    for (; binding_order_.size() > outer; binding_order_.pop_back()) bound_.erase(binding_order_.back());
  }

  Dialect dialect_;
  std::unordered_set<std::string_view> bound_;
  std::vector<std::string_view> binding_order_;
  std::unordered_map<std::string_view, bool> is_required_;
};

void refuse_unknown_functions(const Node& node) {
  const bool is_call =
      node.syntax == Syntax::filter || node.syntax == Syntax::test || node.syntax == Syntax::method;
  if (is_call && !node.function) fail_at(node.line, fmt::format("'{}' is not supported.", node.text));
  for (const Node& child : node.children) refuse_unknown_functions(child);
}

}  // namespace

struct Template::Parsed {
  Node body;
  Dialect dialect;
  std::vector<std::string> variables;
  std::vector<std::string> required;
};

Template::Template(std::string_view source, Dialect dialect) {
  if (source.size() > max_source_bytes) {
    fail("template: it has {} bytes, and the limit is {} MiB.", with_commas(source.size()),
         max_source_bytes >> 20);
  }
  in_context("template", [&] { check_utf8(source); });
  Node body = parse(tokenize(source, dialect));
  // A chat template may use what we lack in a branch that it never takes, such as one for tools.
  if (dialect == Dialect::row) refuse_unknown_functions(body);
  VariableFinder finder(dialect);
  finder.visit(body, true);
  parsed_ = std::make_shared<Parsed>(Parsed{std::move(body), dialect, finder.variables, finder.required});
}

Rendered Template::render(const Inputs& inputs) const {
  return evaluate_template(parsed_->body, parsed_->dialect, inputs);
}

const std::vector<std::string>& Template::variables() const { return parsed_->variables; }
const std::vector<std::string>& Template::required() const { return parsed_->required; }

}  // namespace attn_run::jinja
