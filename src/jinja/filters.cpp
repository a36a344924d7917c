// The filters that work on lists, dicts and numbers.
#include <cmath>

#include "attn_run/base/error.h"
#include "characters.h"
#include "functions.h"
#include "operators.h"
#include "print.h"

namespace attn_run::jinja {
namespace {

std::span<const Value> items_of(Call& call) {
  const List list = iterate(call.self, call.workspace);
  call.workspace.step(list.size);
  return list.items();
}

// Follows a path such as "function.name". None stands for the item itself.
Value follow(Value item, const Value& path, Workspace& workspace) {
  if (path.is<None>()) return item;
  if (!path.is<Text>()) return get_item(item, path, workspace);
  workspace.scan(path.text().bytes);
  for (Text rest = path.text();;) {
    const size_t dot = rest.bytes.find('.');
    const Text key = rest.slice(0, dot);
    const Value index = parse_number(key.bytes);
    item = get_item(item, index.is_integer() ? index : key, workspace);
    if (dot == std::string_view::npos) return item;
    rest = rest.slice(dot + 1);
  }
}

Value with_default(Call& call) {
  const Value fallback = call.argument(0, "default_value", Text{});
  const bool replaces_false = call.argument(1, "boolean", false).truth();
  return call.self.is<Undefined>() || (replaces_false && !call.self.truth()) ? fallback : call.self;
}

Value count(Call& call) { return static_cast<int64_t>(length(call.self, call.workspace)); }
Value to_list(Call& call) { return iterate(call.self, call.workspace); }
Value items(Call& call) { return call.self.is<Undefined>() ? List{} : dict_items(call); }

template <int64_t index>
Value item_at(Call& call) {
  return get_item(call.self.is<Text>() ? call.self : to_list(call), index, call.workspace);
}

Value reverse(Call& call) {
  return get_slice(call.self.is<Text>() ? call.self : to_list(call), None{}, None{}, int64_t{-1},
                   call.workspace);
}

Value join_items(Call& call) {
  const Text separator = to_text(call.argument(0, "d", Text{}), call.workspace);
  const Value path = call.argument(1, "attribute", None{});
  const auto parts = items_of(call);
  Writer out(call.workspace);
  for (const Value& part : parts) {
    if (&part != parts.data()) out.add(separator);
    print(call.workspace.checked(follow(part, path, call.workspace)), out);
  }
  return out.text();
}

Value map(Call& call) {
  Values results(call.workspace);
  const auto inputs = call.self.truth() ? items_of(call) : std::span<const Value>{};
  if (call.positional.empty()) {
    const Value path = call.argument(0, "attribute");
    const Value fallback = call.argument(1, "default", None{});
    for (const Value& item : inputs) {
      const Value found = follow(item, path, call.workspace);
      results.push_back(found.is<Undefined>() && !fallback.is<None>() ? fallback
                                                                      : call.workspace.checked(found));
    }
  } else {
    const std::string_view name = call.argument(0, "filter").text().bytes;
    const auto positional = call.arguments_from(1);
    const auto named = call.keywords();
    const Function filter = find_filter(name);
    for (const Value& item : inputs)
      results.push_back(invoke(filter, name, {call.workspace, item, positional, named}));
  }
  return as_list(results);
}

template <bool keeps, bool by_attribute>
Value select(Call& call) {
  const Value path = by_attribute ? call.argument(0, "attribute") : None{};
  const std::string_view name = call.argument(by_attribute, "test", Text{}).text().bytes;
  const auto arguments = call.arguments_from(by_attribute + 1);
  const Function test = find_test(name);
  Values kept(call.workspace);
  if (!call.self.truth()) return List{};
  for (const Value& item : items_of(call)) {
    const Value subject = follow(item, path, call.workspace);
    const Value verdict = name.empty() ? subject : invoke(test, name, {call.workspace, subject, arguments});
    if (verdict.truth() == keeps) kept.push_back(item);
  }
  return as_list(kept);
}

// Each item, under the key that orders it.
Entries keyed(Call& call, const Value& case_sensitive, const Value& path) {
  Entries entries(call.workspace);
  const Function lower = find_string_filter("lower");
  for (const Value& item : items_of(call)) {
    const Value key = follow(item, path, call.workspace);
    const bool folds = key.is<Text>() && !case_sensitive.truth();
    entries.push_back({folds ? invoke(lower, "lower", {call.workspace, key}) : key, item});
  }
  return entries;
}

List sorted(Entries entries, bool descending, Workspace& workspace) {
  std::ranges::stable_sort(entries, [&](const Entry& a, const Entry& b) {
    return descending ? less(b.key, a.key, workspace) : less(a.key, b.key, workspace);
  });
  Values values(workspace);
  for (const Entry& entry : entries) values.push_back(entry.value);
  return as_list(values);
}

Value sort(Call& call) {
  return sorted(keyed(call, call.argument(1, "case_sensitive", false), call.argument(2, "attribute", None{})),
                call.argument(0, "reverse", false).truth(), call.workspace);
}

Value dictsort(Call& call) {
  call.self = dict_items(call);
  const int64_t column = call.argument(1, "by", Text{"key"}).text().bytes == "value";
  return sorted(keyed(call, call.argument(0, "case_sensitive", false), column),
                call.argument(2, "reverse", false).truth(), call.workspace);
}

Entries keyed_by_arguments(Call& call) {
  return keyed(call, call.argument(0, "case_sensitive", false), call.argument(1, "attribute", None{}));
}

template <bool largest>
Value extreme(Call& call) {
  return get_item(sorted(keyed_by_arguments(call), largest, call.workspace), int64_t{0}, call.workspace);
}

Value unique(Call& call) {
  Entries seen(call.workspace);
  Values kept(call.workspace);
  for (const Entry& entry : keyed_by_arguments(call)) {
    if (find(seen, entry.key, call.workspace)) continue;
    seen.push_back(entry);
    kept.push_back(entry.value);
  }
  return as_list(kept);
}

Value sum(Call& call) {
  const Value path = call.argument(0, "attribute", None{});
  Value total = call.argument(1, "start", int64_t{0});
  for (const Value& item : items_of(call)) {
    total = calculate("+", total, follow(item, path, call.workspace), call.workspace);
  }
  return total;
}

// The subject, read as a number if it is a string.
Value numeric(Call& call) {
  if (!call.self.is<Text>()) return call.self;
  call.workspace.scan(call.self.text().bytes);
  return parse_number(strip_left(strip_right(call.self.text().bytes, is_space), is_space));
}

Value to_integer(Call& call) {
  const Value fallback = call.argument(0, "default", int64_t{0});
  const Value value = numeric(call);
  if (value.is_integer()) return value.integer();
  const bool fits = value.is_number() && std::abs(value.number()) < 0x1p63;
  return fits ? static_cast<int64_t>(value.number()) : fallback;
}

Value to_float(Call& call) {
  const Value fallback = call.argument(0, "default", 0.0);
  const Value value = numeric(call);
  return value.is_number() ? value.number() : fallback;
}

Value absolute(Call& call) {
  return calculate("*", call.self, int64_t{call.self.number() < 0 ? -1 : 1}, call.workspace);
}

Value round(Call& call) {
  const int64_t digits = call.argument(0, "precision", int64_t{0}).integer();
  if (digits < 0 || digits > 20) fail("'round' keeps 0 to 20 digits, not {}.", digits);
  if (call.self.is_integer()) return call.self;
  return parse_number(fmt::format("{:#.{}f}", call.self.number(), digits));
}

// The arguments are in the order that transformers gives them.
Value to_json(Call& call) {
  JsonStyle style{.ascii_only = call.argument(0, "ensure_ascii", false).truth(),
                  .sort_keys = call.argument(3, "sort_keys", false).truth()};
  if (const Value indent = call.argument(1, "indent", None{}); !indent.is<None>()) {
    style.indent = as_margin(indent, call.workspace).bytes;
    style.comma = ",";
  }
  if (const Value separators = call.argument(2, "separators", None{}); !separators.is<None>()) {
    style.comma = get_item(separators, int64_t{0}, call.workspace).text().bytes;
    style.colon = get_item(separators, int64_t{1}, call.workspace).text().bytes;
  }
  Writer out(call.workspace);
  print_json(call.self, style, out);
  return out.text();
}

constexpr NamedFunction filters[] = {
    {"default", with_default},
    {"d", with_default},
    {"length", count},
    {"count", count},
    {"list", to_list},
    {"items", items},
    {"first", item_at<0>},
    {"last", item_at<-1>},
    {"reverse", reverse},
    {"join", join_items},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", dictsort},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"unique", unique},
    {"sum", sum},
    {"int", to_integer},
    {"float", to_float},
    {"abs", absolute},
    {"round", round},
    {"tojson", to_json},
};

}  // namespace

Text as_margin(const Value& width, Workspace& workspace) {
  return width.is<Text>() ? width.text() : calculate("*", Text{" "}, width, workspace).text();
}

Function find_filter(std::string_view name) {
  const Function filter = find_in(filters, name);
  return filter ? filter : find_string_filter(name);
}

}  // namespace attn_run::jinja
