#include "operators.h"

#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "characters.h"
#include "functions.h"
#include "print.h"

namespace attn_run::jinja {
namespace {

int64_t calculate_integers(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (symbol == "**") {
    if (right == 0) return 1;
    const int64_t root = calculate_integers("**", left, right / 2);
    return calculate_integers("*", calculate_integers("*", root, root), right % 2 == 1 ? left : 1);
  } else if (right == -1) {
    return symbol == "%" ? 0 : calculate_integers("-", 0, left);
  } else {
    const bool rounds_up = left % right != 0 && (left < 0) != (right < 0);  // Python rounds down
    return symbol == "%" ? left % right + (rounds_up ? right : 0) : left / right - rounds_up;
  }
  if (overflows) fail("the result of '{}' does not fit in 64 bits.", symbol);
  return result;
}

Value calculate_numbers(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  if (b == 0 && (symbol[0] == '/' || symbol == "%")) fail("division by zero.");
  const bool are_integers = left.is_integer() && right.is_integer();
  if (symbol == "**" && (!are_integers || b < 0)) fail("'**' supports only integers and powers from 0 up.");
  if (symbol == "/") return a / b;
  if (are_integers) return calculate_integers(symbol, left.integer(), right.integer());
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  return symbol == "//" ? std::floor(a / b) : a - b * std::floor(a / b);
}

Value repeat(const Value& sequence, int64_t times, Workspace& workspace) {
  Writer out(workspace);
  Values items(workspace);
  const auto* list = sequence.as<List>();
  for (; times > 0; --times) {
    workspace.step();
    if (list) {
      items.append(list->items());
    } else {
      out.add(sequence.text());
    }
  }
  return list ? Value(as_list(items, list->is_tuple)) : Value(out.text());
}

Value loop_field(const Loop& loop, std::string_view name) {
  const auto index = static_cast<int64_t>(loop.index);
  const auto size = static_cast<int64_t>(loop.list.size);
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "first") return index == 0;
  if (name == "last") return index == size - 1;
  if (name == "length") return size;
  if (name == "revindex") return size - index;
  if (name == "revindex0") return size - index - 1;
  if (name == "previtem") return index > 0 ? loop.list.first[index - 1] : Undefined{name};
  if (name == "nextitem") return index + 1 < size ? loop.list.first[index + 1] : Undefined{name};
  fail("'loop.{}' is not supported.", printable(name));
}

// The characters from `begin` up to `end`.
Text substring(const Text& text, int64_t begin, int64_t end) {
  const Text rest = text.slice(bytes_of_characters(text.bytes, static_cast<size_t>(begin)));
  return rest.slice(0, bytes_of_characters(rest.bytes, static_cast<size_t>(end - begin)));
}

}  // namespace

Value calculate(std::string_view symbol, const Value& left, const Value& right, Workspace& workspace) {
  if (symbol == "~" || (symbol == "+" && left.is<Text>() && right.is<Text>())) {
    Writer out(workspace);
    print(left, out);
    print(right, out);
    return out.text();
  }
  if (left.is_number() && right.is_number()) return calculate_numbers(symbol, left, right);
  if (symbol == "+" && left.is<List>() && right.is<List>()) {
    Values items(workspace);
    items.reserve(left.as<List>()->size + right.as<List>()->size);
    for (const List* part : {left.as<List>(), right.as<List>()}) {
      items.append(part->items());
    }
    return as_list(items, left.as<List>()->is_tuple);
  }
  const auto is_sequence = [](const Value& value) { return value.is<Text>() || value.is<List>(); };
  if (symbol == "*" && is_sequence(left) && right.is_integer())
    return repeat(left, right.integer(), workspace);
  if (symbol == "*" && is_sequence(right) && left.is_integer())
    return repeat(right, left.integer(), workspace);
  fail("'{}' is not supported between {} and {}.", symbol, left.description(), right.description());
}

bool contains(const Value& container, const Value& wanted, Workspace& workspace) {
  if (const auto* text = container.as<Text>()) {
    return search(text->bytes, wanted.text().bytes, 0, workspace) != std::string_view::npos;
  }
  if (const auto* dict = container.as<Dict>()) return find(dict->entries(), wanted, workspace) != nullptr;
  return std::ranges::any_of(iterate(container, workspace).items(),
                             [&](const Value& item) { return equal(item, wanted, workspace); });
}

Value get_item(const Value& object, const Value& key, Workspace& workspace) {
  if (object.is<Undefined>()) object.fail_expecting("a value with items");
  const Value* found = nullptr;
  if (const auto* dict = object.as<Dict>()) {
    found = find(dict->entries(), key, workspace);
  } else if (const auto* scope = object.as<Scope*>()) {
    found = find((*scope)->entries, key, workspace);
  } else if (const auto* loop = object.as<Loop>()) {
    return loop_field(*loop, key.text().bytes);
  } else if (key.is_integer() && (object.is<List>() || object.is<Text>())) {
    const auto size = static_cast<int64_t>(length(object, workspace));
    const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
    if (index >= 0 && index < size) {
      return object.is<List>() ? object.as<List>()->first[index] : substring(object.text(), index, index + 1);
    }
  }
  return found ? *found : Undefined{to_text(key, workspace).bytes};
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Workspace& workspace) {
  const auto* list = object.as<List>();
  if (!list && !object.is<Text>()) object.fail_expecting("a list or a string to slice");
  const auto size = static_cast<int64_t>(length(object, workspace));
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice cannot be 0.");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto position = [&](const Value& bound, int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.integer() < 0 ? bound.integer() + size : bound.integer(), lowest, highest);
  };
  const int64_t begin = position(start, stride > 0 ? lowest : highest);
  const int64_t end = position(stop, stride > 0 ? highest : lowest);
  if (stride == 1 && !list) return substring(object.text(), begin, std::max(begin, end));
  if (stride == 1)
    return List{list->first + begin, static_cast<size_t>(std::max(begin, end) - begin), list->is_tuple};

  const List all = iterate(object, workspace);
  Values picked(workspace);
  for (int64_t at = begin; stride > 0 ? at < end : at > end; at += stride) picked.push_back(all.first[at]);
  if (list) return as_list(picked, list->is_tuple);
  Writer out(workspace);
  for (const Value& character : picked) out.add(character.text());
  return out.text();
}

size_t length(const Value& value, Workspace& workspace) {
  if (const auto* dict = value.as<Dict>()) return dict->size;
  if (!value.is<Text>()) return iterate(value, workspace).size;
  workspace.scan(value.text().bytes);
  return count_characters(value.text().bytes);
}

}  // namespace attn_run::jinja
