#include "attn_run/jinja/template.h"

#include <unordered_set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "evaluator.h"

namespace attn_run::jinja {
namespace {

// Walks a template in the order that it runs, to find the variables that it expects to be given.
class VariableFinder {
 public:
  explicit VariableFinder(Dialect dialect) : dialect_(dialect) {}

  void visit(const Node& node) {
    switch (node.syntax) {
      case Syntax::variable:
        if (!bound_.contains(node.text)) note(node.text);
        return;
      case Syntax::assignment: visit(node[1]); return bind(node[0]);
      case Syntax::loop:
        visit(node[1]);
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
      case Syntax::capture: return scoped([&] { visit(node[0]); });
      default:
        if (is_field_of_row(node)) return note(node[1].text);
        for (const Node& child : node.children) visit(child);
    }
  }

  std::vector<std::string> take() { return std::move(variables_); }

 private:
  bool is_field_of_row(const Node& node) const {
    return dialect_ == Dialect::row && node.syntax == Syntax::item && node[0].syntax == Syntax::variable &&
           node[0].text == whole_row && !bound_.contains(whole_row) && node[1].syntax == Syntax::string;
  }

  void note(std::string_view name) {
    if (noted_.insert(name).second) variables_.emplace_back(name);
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
  std::unordered_set<std::string_view> noted_;
  std::vector<std::string> variables_;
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
  finder.visit(body);
  parsed_ = std::make_shared<Parsed>(Parsed{std::move(body), dialect, finder.take()});
}

Rendered Template::render(const Inputs& inputs) const {
  return evaluate_template(parsed_->body, parsed_->dialect, inputs);
}

const std::vector<std::string>& Template::variables() const { return parsed_->variables; }

}  // namespace attn_run::jinja
