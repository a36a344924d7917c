// The methods of strings and dicts, and the filters that work on a string.
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "characters.h"
#include "functions.h"
#include "print.h"

namespace attn_run::jinja {
namespace {

template <bool left, bool right>
Value strip(Call& call) {
  Text text = call.self.text();
  const Value characters = call.argument(0, "chars", None{});
  const auto is_unwanted = [&](std::string_view character) {
    call.workspace.step();
    if (characters.is<None>()) return is_space(character);
    return search(characters.text().bytes, character, 0, call.workspace) != std::string_view::npos;
  };
  if (left) text.bytes = strip_left(text.bytes, is_unwanted);
  if (right) text.bytes = strip_right(text.bytes, is_unwanted);
  return text;
}

template <bool at_start>
Value has_affix(Call& call) {
  const std::string_view text = call.self.text().bytes;
  const Value wanted = call.argument(0, "affix");
  const auto options = wanted.is<List>() ? wanted.as<List>()->items() : std::span(&wanted, 1);
  return std::ranges::any_of(options, [&](const Value& option) {
    const std::string_view affix = option.text().bytes;
    call.workspace.scan(affix);
    return at_start ? text.starts_with(affix) : text.ends_with(affix);
  });
}

// A negative limit means none.
Values split_at(const Text& text, std::string_view separator, int64_t limit, Workspace& workspace) {
  if (separator.empty()) fail("the separator cannot be empty.");
  Values parts(workspace);
  size_t begin = 0;
  while (std::ssize(parts) != limit) {
    const size_t end = search(text.bytes, separator, begin, workspace);
    if (end == std::string_view::npos) break;
    parts.push_back(text.slice(begin, end - begin));
    begin = end + separator.size();
  }
  parts.push_back(text.slice(begin));
  return parts;
}

Values split_words(Text text, int64_t limit, Workspace& workspace) {
  workspace.scan(text.bytes);
  Values words(workspace);
  while (!(text.bytes = strip_left(text.bytes, is_space)).empty()) {
    const bool is_last = std::ssize(words) == limit;
    const auto rest = strip_left(text.bytes, [&](auto character) { return is_last || !is_space(character); });
    words.push_back(text.slice(0, text.bytes.size() - rest.size()));
    text.bytes = rest;
  }
  return words;
}

Value split(Call& call) {
  const Value separator = call.argument(0, "sep", None{});
  const int64_t limit = call.argument(1, "maxsplit", int64_t{-1}).integer();
  if (separator.is<None>()) return as_list(split_words(call.self.text(), limit, call.workspace));
  return as_list(split_at(call.self.text(), separator.text().bytes, limit, call.workspace));
}

Text joined(std::span<const Value> parts, const Text& separator, Workspace& workspace) {
  Writer out(workspace);
  workspace.step(parts.size());
  for (const Value& part : parts) {
    if (&part != parts.data()) out.add(separator);
    out.add(part.text());
  }
  return out.text();
}

Value join(Call& call) {
  return joined(iterate(call.argument(0, "iterable"), call.workspace).items(), call.self.text(),
                call.workspace);
}

Value replace(Call& call) {
  const Text old = to_text(call.argument(0, "old"), call.workspace);
  const Text replacement = to_text(call.argument(1, "new"), call.workspace);
  const int64_t limit = call.argument(2, "count", int64_t{-1}).integer();
  const Values parts = split_at(call.self.text(), old.bytes, limit, call.workspace);
  return parts.size() == 1 ? call.self : joined(parts, replacement, call.workspace);
}

Value find_substring(Call& call) {
  const std::string_view text = call.self.text().bytes;
  const size_t at = search(text, call.argument(0, "sub").text().bytes, 0, call.workspace);
  return at == std::string_view::npos ? -1 : static_cast<int64_t>(count_characters(text.substr(0, at)));
}

enum class Case { lower, upper, sentence, title };

template <Case style>
Value change_case(Call& call) {
  Writer out(call.workspace);
  bool is_first = true;
  for (Text rest = call.self.text(); !rest.bytes.empty();) {
    const auto character = first_character(rest.bytes);
    const int32_t code = code_point(character);
    const bool is_upper = style == Case::upper || (style != Case::lower && is_first);
    out.add(encode_character(is_upper ? utf8proc_toupper(code) : utf8proc_tolower(code)),
            !data_within(rest.slice(0, 1)).empty());
    is_first = style == Case::title && (is_space(character) || character.find_first_of("-({[<") == 0);
    rest = rest.slice(character.size());
  }
  return out.text();
}

// Fields are {}, {0} or {name}.
Value format(Call& call) {
  const auto values = call.arguments_from(0);
  const auto named = call.keywords();
  Writer out(call.workspace);
  int64_t next = 0;
  Text rest = call.self.text();
  for (size_t at; (at = rest.bytes.find_first_of("{}")) != std::string_view::npos;) {
    const bool is_doubled = rest.bytes.substr(at + 1).starts_with(rest.bytes[at]);
    out.add(rest.slice(0, at + is_doubled));
    const size_t end = is_doubled ? at + 1 : rest.bytes.find('}', at + 1);
    if (end == std::string_view::npos) fail("this format has an unmatched brace.");
    if (!is_doubled) {
      const Text field = rest.slice(at + 1, end - at - 1);
      const Value index = field.bytes.empty() ? next++ : parse_number(field.bytes);
      const bool is_position = index.is_integer() && static_cast<size_t>(index.integer()) < values.size();
      const Value* value = is_position ? &values[index.integer()] : find(named, field, call.workspace);
      if (!value)
        fail("the format field '{{{}}}' has no value, or is not supported.", printable(field.bytes));
      print(*value, out);
    }
    call.workspace.step(1 + (end - at) / 16);
    rest = rest.slice(end + 1);
  }
  out.add(rest);
  return out.text();
}

Value indent(Call& call) {
  const Value width = call.argument(0, "width", int64_t{4});
  const bool indents_first = call.argument(1, "first", false).truth();
  const bool indents_blank = call.argument(2, "blank", false).truth();
  const Text margin = as_margin(width, call.workspace);
  const Values lines = split_at(call.self.text(), "\n", -1, call.workspace);
  Writer out(call.workspace);
  for (const Value& line : lines) {
    const bool is_first = &line == lines.begin();
    if (!is_first) out.add("\n");
    if (is_first ? indents_first : indents_blank || line.truth()) out.add(margin);
    out.add(line.text());
  }
  return out.text();
}

std::span<const Entry> entries_of(const Value& value) {
  if (!value.is<Dict>()) value.fail_expecting("a dict");
  return value.as<Dict>()->entries();
}

Value get(Call& call) {
  const Value* found = find(entries_of(call.self), call.argument(0, "key"), call.workspace);
  const Value fallback = call.argument(1, "default", None{});
  return found ? *found : fallback;
}

template <Value Entry::*part>
Value column(Call& call) {
  Values values(call.workspace);
  for (const Entry& entry : entries_of(call.self)) values.push_back(entry.*part);
  return as_list(values);
}

constexpr NamedFunction methods[] = {
    {"strip", strip<true, true>},
    {"lstrip", strip<true, false>},
    {"rstrip", strip<false, true>},
    {"startswith", has_affix<true>},
    {"endswith", has_affix<false>},
    {"split", split},
    {"join", join},
    {"replace", replace},
    {"find", find_substring},
    {"lower", change_case<Case::lower>},
    {"upper", change_case<Case::upper>},
    {"capitalize", change_case<Case::sentence>},
    {"title", change_case<Case::title>},
    {"format", format},
    {"get", get},
    {"items", dict_items},
    {"keys", column<&Entry::key>},
    {"values", column<&Entry::value>},
};

template <Function method>
Value on_text(Call& call) {
  call.self = to_text(call.self, call.workspace);
  return method(call);
}

Value itself(Call& call) { return call.self; }

constexpr NamedFunction string_filters[] = {
    {"string", on_text<itself>},
    {"safe", on_text<itself>},
    {"trim", on_text<strip<true, true>>},
    {"replace", on_text<replace>},
    {"indent", on_text<indent>},
    {"lower", on_text<change_case<Case::lower>>},
    {"upper", on_text<change_case<Case::upper>>},
    {"capitalize", on_text<change_case<Case::sentence>>},
    {"title", on_text<change_case<Case::title>>},
};

}  // namespace

Value dict_items(Call& call) {
  Values pairs(call.workspace);
  for (const Entry& entry : entries_of(call.self)) {
    const Value pair[] = {entry.key, entry.value};
    pairs.push_back(List{call.workspace.keep<Value>(pair).data(), 2, true});
  }
  return as_list(pairs);
}

Function find_method(std::string_view name) { return find_in(methods, name); }
Function find_string_filter(std::string_view name) { return find_in(string_filters, name); }

}  // namespace attn_run::jinja
