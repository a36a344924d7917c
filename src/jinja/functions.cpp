// Calling, and the tests and global functions.
#include "functions.h"

#include <array>
#include <cstring>
#include <ctime>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "operators.h"
#include "print.h"

namespace attn_run::jinja {
namespace {

template <class... Types>
Value is_any(Call& call) {
  return (call.self.is<Types>() || ...);
}

template <Function test>
Value opposite(Call& call) {
  return !test(call).truth();
}

template <bool truth>
Value is_boolean(Call& call) {
  return call.self.is<bool>() && call.self.truth() == truth;
}

Value is_equal(Call& call) { return equal(call.self, call.argument(0, "other"), call.workspace); }
Value is_less(Call& call) { return less(call.self, call.argument(0, "other"), call.workspace); }
Value is_greater(Call& call) { return less(call.argument(0, "other"), call.self, call.workspace); }
Value is_in(Call& call) { return contains(call.argument(0, "seq"), call.self, call.workspace); }
Value is_odd(Call& call) { return call.self.integer() % 2 != 0; }

Value is_same(Call& call) {
  const Value other = call.argument(0, "other");
  return call.self.index() == other.index() && equal(call.self, other, call.workspace);
}

Value is_divisible(Call& call) {
  return !calculate("%", call.self, call.argument(0, "num"), call.workspace).truth();
}

constexpr NamedFunction tests[] = {
    {"defined", opposite<is_any<Undefined>>},
    {"undefined", is_any<Undefined>},
    {"none", is_any<None>},
    {"boolean", is_any<bool>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"integer", is_any<int64_t>},
    {"float", is_any<double>},
    {"number", is_any<bool, int64_t, double>},
    {"string", is_any<Text>},
    {"mapping", is_any<Dict>},
    {"iterable", is_any<Text, List, Dict, Undefined>},
    {"sequence", is_any<Text, List, Dict, Undefined>},
    {"callable", is_any<Macro>},
    {"odd", is_odd},
    {"even", opposite<is_odd>},
    {"divisibleby", is_divisible},
    {"sameas", is_same},
    {"in", is_in},
    {"not in", opposite<is_in>},
    {"==", is_equal},
    {"eq", is_equal},
    {"equalto", is_equal},
    {"!=", opposite<is_equal>},
    {"ne", opposite<is_equal>},
    {"<", is_less},
    {"lt", is_less},
    {">", is_greater},
    {"gt", is_greater},
    {"<=", opposite<is_greater>},
    {"le", opposite<is_greater>},
    {">=", opposite<is_less>},
    {"ge", opposite<is_less>},
};

Value range(Call& call) {
  int64_t start = 0;
  int64_t stop = call.argument(0, "stop").integer();
  if (call.positional.size() > 1) start = std::exchange(stop, call.argument(1, "stop").integer());
  const int64_t step = call.argument(2, "step", int64_t{1}).integer();
  if (step == 0) fail("the step of a range cannot be 0.");
  Values numbers(call.workspace);
  for (int64_t number = start; step > 0 ? number < stop : number > stop;) {
    numbers.push_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return as_list(numbers);
}

Entries entries_from_arguments(Call& call) {
  const Value base = call.argument(0, "", Dict{});
  if (!base.is<Dict>()) base.fail_expecting("a dict");
  Entries entries(call.workspace);
  entries.append(base.as<Dict>()->entries());
  for (const Entry& entry : call.keywords()) assign(entries, entry.key, entry.value, call.workspace);
  return entries;
}

Value make_dict(Call& call) { return as_dict(entries_from_arguments(call)); }

Value make_namespace(Call& call) {
  Scope& fields = new_scope(nullptr, call.workspace);
  fields.entries = entries_from_arguments(call);
  return &fields;
}

Value raise_exception(Call& call) {
  const Text message = to_text(call.argument(0, "message"), call.workspace);
  fail("it refuses this input: {}", printable(message.bytes.substr(0, 400)));
}

Value strftime_now(Call& call) {
  const std::string_view format = call.argument(0, "format").text().bytes;
  call.workspace.scan(format);
  const auto midnight = std::chrono::sys_seconds(std::chrono::sys_days(call.date));
  const std::time_t seconds = midnight.time_since_epoch().count();
  std::tm time{};
  gmtime_r(&seconds, &time);
  std::array<char, 1024> buffer;
  Writer out(call.workspace);
  out.add({buffer.data(), std::strftime(buffer.data(), buffer.size(), std::string(format).c_str(), &time)});
  return out.text();
}

constexpr NamedFunction globals[] = {
    {"range", range},
    {"dict", make_dict},
    {"namespace", make_namespace},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
};

}  // namespace

Value Call::argument(size_t index, std::string_view name, const Value& fallback) {
  const Value* given = index < positional.size() ? &positional[index] : find(named, Text{name}, workspace);
  taken += given != nullptr;
  return given ? *given : fallback;
}

Value Call::argument(size_t index, std::string_view name) {
  const size_t before = taken;
  const Value value = argument(index, name, {});
  if (taken == before) fail("the argument '{}' is missing.", name);
  return value;
}

std::span<const Value> Call::arguments_from(size_t first) {
  const auto rest = positional.subspan(std::min(first, positional.size()));
  taken += rest.size();
  return rest;
}

std::span<const Entry> Call::keywords() {
  taken += named.size();
  return named;
}

void Call::refuse_unread(std::string_view function_name) const {
  if (taken < positional.size() + named.size()) fail("'{}' does not support these arguments.", function_name);
}

Value invoke(Function function, std::string_view name, Call call) {
  const Workspace::Level level(call.workspace);
  if (!function) fail("'{}' is not supported.", printable(name));
  const Value result = function(call);
  call.refuse_unread(name);
  return result;
}

Function find_in(std::span<const NamedFunction> table, std::string_view name) {
  for (const NamedFunction& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

Function find_test(std::string_view name) { return find_in(tests, name); }
Function find_global(std::string_view name) { return find_in(globals, name); }

size_t search(std::string_view text, std::string_view wanted, size_t start, Workspace& workspace) {
  if (wanted.empty()) return start;
  const auto rest = text.substr(start);
  const void* found = rest.empty() ? nullptr : memmem(rest.data(), rest.size(), wanted.data(), wanted.size());
  const size_t skipped =
      found ? static_cast<size_t>(static_cast<const char*>(found) - rest.data()) : rest.size();
  workspace.step(1 + (skipped + wanted.size()) / 16);
  return found ? start + skipped : std::string_view::npos;
}

Value parse_number(std::string_view text) {
  if (const auto integer = as_number<int64_t>(text)) return *integer;
  if (const auto real = as_number<double>(text); real && text.find_first_of(".eE") != text.npos) return *real;
  return Undefined{};
}

}  // namespace attn_run::jinja
