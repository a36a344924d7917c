// The filters, tests, methods and global functions that a template can call.
#pragma once

#include "value.h"

namespace attn_run::jinja {

struct Call {
  Workspace& workspace;
  Value self;  // a filter's or a test's subject, or a method's object
  std::span<const Value> positional = {};
  std::span<const Entry> named = {};
  std::chrono::year_month_day date = default_date;
  size_t taken = 0;  // how many arguments the function has read

  // The argument at `index` or called `name`; `fallback` if there is none.
  Value argument(size_t index, std::string_view name, const Value& fallback);
  Value argument(size_t index, std::string_view name);

  // All the positional arguments from `first` on.
  std::span<const Value> arguments_from(size_t first);
  std::span<const Entry> keywords();

  void refuse_unread(std::string_view function_name) const;
};

using Function = Value (*)(Call&);

// Calls it, and refuses any argument that it did not read.
Value invoke(Function function, std::string_view name, Call call);

struct NamedFunction {
  std::string_view name;
  Function function;
};

// Each gives null for a name that we do not have.
Function find_in(std::span<const NamedFunction> table, std::string_view name);
Function find_filter(std::string_view name);
Function find_test(std::string_view name);
Function find_method(std::string_view name);
Function find_global(std::string_view name);

// The filters that take their subject as a string; find_filter() knows them too.
Function find_string_filter(std::string_view name);

// A dict's items(), as a list of pairs.
Value dict_items(Call& call);

// An indent, given as a string or as a number of spaces.
Text as_margin(const Value& width, Workspace& workspace);

// Where `wanted` is in `text`, from `start` on, in linear time; npos if it is not.
size_t search(std::string_view text, std::string_view wanted, size_t start, Workspace& workspace);

// An integer or a float; Undefined if `text` is neither.
Value parse_number(std::string_view text);

}  // namespace attn_run::jinja
