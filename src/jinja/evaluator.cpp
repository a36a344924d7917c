#include "evaluator.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "operators.h"
#include "print.h"

namespace attn_run::jinja {
namespace {

// How a statement ended.
enum class Flow { onward, break_loop, continue_loop };

class Evaluator {
 public:
  Evaluator(Dialect dialect, const Inputs& inputs)
      : workspace_(dialect), dialect_(dialect), inputs_(inputs) {}

  Rendered run(const Node& body) {
    Writer out(workspace_);
    try {
      execute(body, new_scope(nullptr, workspace_), out);
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
    return out.take();
  }

 private:
  Flow execute(const Node& node, Scope& scope, Writer& out) {
    const Workspace::Level level(workspace_);
    switch (node.syntax) {
      case Syntax::body:
        for (const Node& statement : node.children) {
          if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
        }
        break;
      case Syntax::branch:
        for (size_t arm = 0; arm < node.children.size(); arm += 2) {
          if (evaluate(node[arm], scope).truth()) return execute(node[arm + 1], scope, out);
        }
        break;
      case Syntax::loop: return run_loop(node, scope, out);
      case Syntax::assignment: bind(node[0], evaluate(node[1], scope), scope); break;
      case Syntax::macro: assign(scope.entries, Text{node.text}, Macro{&node, &scope}, workspace_); break;
      case Syntax::break_loop: return Flow::break_loop;
      case Syntax::continue_loop: return Flow::continue_loop;
      default: print(evaluate(node[0], scope), out);
    }
    return Flow::onward;
  }

  Flow run_loop(const Node& node, Scope& outer, Writer& out) {
    Scope& scope = new_scope(&outer, workspace_);
    List list = iterate(evaluate(node[1], outer), workspace_);
    if (!node[2].constant.truth()) {
      Values kept(workspace_);
      for (const Value& item : list.items()) {
        bind(node[0], item, scope);
        if (evaluate(node[2], scope).truth()) kept.push_back(item);
      }
      list = as_list(kept);
    }
    if (list.size == 0) return execute(node[4], new_scope(&outer, workspace_), out);
    for (size_t index = 0; index < list.size; ++index) {
      scope.entries.clear();  // nothing that one pass sets reaches the next
      scope.entries.push_back({Text{"loop"}, Loop{list, index}});
      bind(node[0], list.first[index], scope);
      if (execute(node[3], scope, out) == Flow::break_loop) break;
    }
    return Flow::onward;
  }

  void bind(const Node& target, const Value& value, Scope& scope) {
    if (target.syntax == Syntax::variable) return assign(scope.entries, Text{target.text}, value, workspace_);
    if (target.syntax == Syntax::item) {
      const Value owner = evaluate(target[0], scope);
      if (!owner.is<Scope*>()) owner.fail_expecting("a namespace to set a field of");
      return assign((*owner.as<Scope*>())->entries, Text{target[1].text}, value, workspace_);
    }
    const List parts = iterate(value, workspace_);
    if (parts.size != target.children.size()) {
      fail("expected {} values to unpack, but found {}.", target.children.size(), parts.size);
    }
    workspace_.step(parts.size);
    for (size_t index = 0; index < parts.size; ++index) bind(target[index], parts.first[index], scope);
  }

  Value evaluate(const Node& node, const Scope& scope) {
    return workspace_.checked(evaluate_leniently(node, scope));
  }

  // The result may be missing, even in the row dialect.
  Value evaluate_leniently(const Node& node, const Scope& scope) {
    const Workspace::Level level(workspace_);
    const auto child = [&](size_t index) { return evaluate(node[index], scope); };
    line_ = node.line;
    switch (node.syntax) {
      case Syntax::string: return Text{node.text};
      case Syntax::variable: return look_up(node, scope);
      case Syntax::list:
      case Syntax::tuple: return make_list(node, scope);
      case Syntax::dict: return make_dict(node, scope);
      case Syntax::item:
      case Syntax::slice:
      case Syntax::arithmetic: return operate(node, scope);
      case Syntax::call:
      case Syntax::method:
      case Syntax::filter:
      case Syntax::test: return call(node, scope);
      case Syntax::comparison: return compare(node, scope);
      case Syntax::negation: return !child(0).truth();
      case Syntax::conjunction:
      case Syntax::disjunction: {
        const Value left = child(0);
        return left.truth() == (node.syntax == Syntax::disjunction) ? left : child(1);
      }
      case Syntax::choice: return child(child(0).truth() ? 1 : 2);
      case Syntax::capture: return capture(node[0], new_scope(&scope, workspace_));
      default: return node.constant;
    }
  }

  Value operate(const Node& node, const Scope& scope) {
    const Value first = evaluate(node[0], scope);
    const Value second = evaluate(node[1], scope);
    if (node.syntax == Syntax::item) return get_item(first, second, workspace_);
    if (node.syntax == Syntax::arithmetic) return calculate(node.text, first, second, workspace_);
    const Value stop = evaluate(node[2], scope);
    return get_slice(first, second, stop, evaluate(node[3], scope), workspace_);
  }

  List make_list(const Node& node, const Scope& scope) {
    Values items(workspace_);
    items.reserve(node.children.size());
    for (const Node& item : node.children) items.push_back(evaluate(item, scope));
    return as_list(items, node.syntax == Syntax::tuple);
  }

  Dict make_dict(const Node& node, const Scope& scope) {
    Entries entries(workspace_);
    for (size_t index = 0; index < node.children.size(); index += 2) {
      const Value key = evaluate(node[index], scope);
      assign(entries, key, evaluate(node[index + 1], scope), workspace_);
    }
    return as_dict(entries);
  }

  bool compare(const Node& node, const Scope& scope) {
    Value left = evaluate(node[0], scope);
    for (const Node& link : std::span(node.children).subspan(1)) {
      const Value right = evaluate(link[0], scope);
      if (!invoke(link.function, link.text, {workspace_, left, {&right, 1}}).truth()) return false;
      left = right;
    }
    return true;
  }

  Value call(const Node& node, const Scope& scope) {
    std::span<const Node> arguments = node.children;
    Value self;
    if (node.syntax != Syntax::call) {
      self = asks_if_missing(node) ? evaluate_leniently(node[0], scope) : evaluate(node[0], scope);
      arguments = arguments.subspan(1);
    }
    std::vector<Value> positional;
    std::vector<Entry> named;
    for (const Node& argument : arguments) {
      if (argument.syntax == Syntax::keyword) {
        named.push_back({Text{argument.text}, evaluate(argument[0], scope)});
      } else {
        positional.push_back(evaluate(argument, scope));
      }
    }
    line_ = node.line;
    const Call request{workspace_, self, positional, named, inputs_.date};
    const Value* local = node.syntax == Syntax::call ? find_local(node.text, scope) : nullptr;
    if (local && local->is<Macro>()) return call_macro(*local->as<Macro>(), request);
    return invoke(node.function, node.text, request);
  }

  Text call_macro(Macro macro, Call request) {
    const Node& definition = *macro.definition;
    if (++calls_ > max_depth) fail("its macros nest past the depth limit of {}.", max_depth);
    Scope& scope = new_scope(macro.scope, workspace_);
    for (size_t index = 0; index + 1 < definition.children.size(); ++index) {
      const Node& parameter = definition[index];
      const size_t before = request.taken;
      Value value = request.argument(index, parameter.text, {});
      if (request.taken == before) value = evaluate(parameter[0], scope);
      assign(scope.entries, Text{parameter.text}, value, workspace_);
    }
    request.refuse_unread(definition.text);
    const Text result = capture(definition.children.back(), scope);
    --calls_;
    return result;
  }

  Text capture(const Node& body, Scope& scope) {
    Writer out(workspace_);
    execute(body, scope, out);
    return out.text();
  }

  const Value* find_local(std::string_view name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope; scope = scope->parent) {
      if (const Value* value = find(scope->entries, Text{name}, workspace_)) return value;
    }
    return nullptr;
  }

  Value look_up(const Node& variable, const Scope& scope) {
    const Value name = Text{variable.text};
    if (const Value* local = find_local(variable.text, scope)) return *local;
    if (const Value* known = find(inputs_read_, name, workspace_)) return *known;
    const Value value = read_input(variable.text);
    inputs_read_.push_back({name, value});
    return value;
  }

  Value read_input(const std::string& name) {
    for (const Json* object : {inputs_.data, inputs_.settings}) {
      if (!object) continue;
      workspace_.step(object->size() / 4);
      if (const auto found = object->find(name); found != object->end())
        return convert(*found, object == inputs_.data);
    }
    if (dialect_ == Dialect::row && name == whole_row && inputs_.data) return convert(*inputs_.data, true);
    // Chat templates ask whether `strftime_now is defined`.
    if (dialect_ == Dialect::chat && find_global(name)) return true;
    return Undefined{name};
  }

  Text convert_string(std::string_view bytes, bool is_data) {
    const bool is_plain = !is_data || std::ranges::count(inputs_.plain_words, bytes) > 0;
    return is_plain ? Text{bytes} : workspace_.as_data(bytes);
  }

  Value convert(const Json& json, bool is_data) {
    const Workspace::Level level(workspace_);
    if (json.is_string()) return convert_string(json.get_ref<const std::string&>(), is_data);
    if (const auto digits = long_number(json)) return Text{*digits};
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned() &&
        json.get<int64_t>() < 0) {  // too large for our integers: keep its digits
      Writer digits(workspace_);
      digits.add(std::to_string(json.get<uint64_t>()));
      return digits.text();
    }
    if (json.is_number_integer()) return json.get<int64_t>();
    if (json.is_number()) return json.get<double>();
    if (json.is_array()) {
      Values items(workspace_);
      items.reserve(json.size());
      for (const Json& item : json) items.push_back(convert(item, is_data));
      return as_list(items);
    }
    if (!json.is_object()) return None{};
    Entries entries(workspace_);
    entries.reserve(json.size());
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
      entries.push_back({convert_string(key, is_data), convert(value, is_data)});
    }
    return as_dict(entries);
  }

  Workspace workspace_;
  Dialect dialect_;
  const Inputs& inputs_;
  Entries inputs_read_{workspace_};
  size_t line_ = 1;
  size_t calls_ = 0;
};

}  // namespace

Rendered evaluate_template(const Node& body, Dialect dialect, const Inputs& inputs) {
  return Evaluator(dialect, inputs).run(body);
}

}  // namespace attn_run::jinja
