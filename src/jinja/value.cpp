#include "value.h"

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "characters.h"

namespace attn_run::jinja {
namespace {

// Macros, blocks, expressions and nested values all recurse; this bounds the stack that they take together.
constexpr size_t max_levels = 8 * max_depth;

bool equal_dicts(Dict left, Dict right, Workspace& workspace) {
  return left.size == right.size && std::ranges::all_of(left.entries(), [&](const Entry& entry) {
           const Value* other = find(right.entries(), entry.key, workspace);
           return other && equal(entry.value, *other, workspace);
         });
}

}  // namespace

const Text& Value::text() const {
  if (!is<Text>()) fail_expecting("a string");
  return *as<Text>();
}

int64_t Value::integer() const {
  if (!is_integer()) fail_expecting("an integer");
  return is<bool>() ? *as<bool>() : *as<int64_t>();
}

double Value::number() const {
  if (!is_number()) fail_expecting("a number");
  return is<double>() ? *as<double>() : static_cast<double>(integer());
}

bool Value::truth() const {
  if (is_number()) return number() != 0;
  if (is<Text>()) return !text().bytes.empty();
  if (is<List>()) return as<List>()->size > 0;
  if (is<Dict>()) return as<Dict>()->size > 0;
  return !is<Undefined>() && !is<None>();
}

std::string Value::description() const {
  static constexpr std::array names = {"nothing",  "none",     "a boolean",  "an integer",
                                       "a number", "a string", "a list",     "a dict",
                                       "a loop",   "a macro",  "a namespace"};
  const auto* missing = as<Undefined>();
  if (missing && !missing->name.empty()) return fmt::format("the undefined '{}'", printable(missing->name));
  return names[index()];
}

void Value::fail_expecting(std::string_view wanted) const {
  fail("expected {}, but found {}.", wanted, description());
}

void Workspace::step(size_t count) {
  steps_ += count;
  if (steps_ > max_steps) fail("it takes more than the limit of {} steps.", with_commas(max_steps));
}

void Workspace::charge(size_t bytes) {
  if (bytes > max_value_bytes - bytes_) fail("its values pass the limit of {} MiB.", max_value_bytes >> 20);
  bytes_ += bytes;
}

const Value& Workspace::checked(const Value& value) const {
  const auto* missing = value.as<Undefined>();
  if (is_strict_ && missing && !missing->name.empty()) {
    fail("the field '{}' is missing.", printable(missing->name));
  }
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): callers use it at once.
}

Text Workspace::as_data(std::string_view bytes) { return {bytes, keep<std::string_view>({&bytes, 1})}; }

Workspace::Level::Level(Workspace& workspace) : workspace_(workspace) {
  workspace.step();
  if (workspace.levels_ == max_levels)
    fail("its calls or values nest past the depth limit of {}.", max_depth);
  ++workspace.levels_;
}

std::span<const std::string_view> data_within(const Text& text) {
  if (text.bytes.empty()) return {};
  const char* begin = text.bytes.data();
  const char* end = begin + text.bytes.size();
  using std::ranges::partition_point;
  return {partition_point(text.data, [&](auto part) { return part.data() + part.size() <= begin; }),
          partition_point(text.data, [&](auto part) { return part.data() < end; })};
}

void Writer::mark(Range range) {
  if (!result_.data.empty() && result_.data.back().end == range.begin) {
    result_.data.back().end = range.end;
  } else if (range.size() > 0) {
    workspace_.charge(sizeof(Range));
    result_.data.push_back(range);
  }
}

void Writer::add(std::string_view bytes, bool is_data) {
  workspace_.charge(bytes.size());
  if (is_data) mark({result_.text.size(), result_.text.size() + bytes.size()});
  result_.text += bytes;
}

void Writer::add(const Text& text) {
  const auto position = [&](const char* byte) {
    const auto offset = std::clamp<ptrdiff_t>(byte - text.bytes.data(), 0, std::ssize(text.bytes));
    return result_.text.size() + static_cast<size_t>(offset);
  };
  for (const auto part : data_within(text))
    mark({position(part.data()), position(part.data() + part.size())});
  add(text.bytes);
}

Text Writer::text() const {
  const auto copy = workspace_.keep<char>(result_.text);
  const std::string_view bytes(copy.data(), copy.size());
  Array<std::string_view> data(workspace_);
  for (const Range range : result_.data) data.push_back(bytes.substr(range.begin, range.size()));
  return {bytes, data};
}

bool equal(const Value& left, const Value& right, Workspace& workspace) {
  const Workspace::Level level(workspace);
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.index() != right.index()) return false;
  if (const auto* text = left.as<Text>()) {
    if (text->bytes.size() != right.text().bytes.size()) return false;
    workspace.scan(text->bytes);
    return text->bytes == right.text().bytes;
  }
  if (const auto* list = left.as<List>()) {
    return list->is_tuple == right.as<List>()->is_tuple &&
           std::ranges::equal(list->items(), right.as<List>()->items(),
                              [&](const Value& a, const Value& b) { return equal(a, b, workspace); });
  }
  if (left.is<Dict>()) return equal_dicts(*left.as<Dict>(), *right.as<Dict>(), workspace);
  if (left.is<Scope*>()) return *left.as<Scope*>() == *right.as<Scope*>();
  return left.is<None>() || left.is<Undefined>();
}

bool less(const Value& left, const Value& right, Workspace& workspace) {
  const Workspace::Level level(workspace);
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number() && right.is_number()) return left.number() < right.number();
  if (left.is<Text>() && right.is<Text>()) {
    workspace.scan(left.text().bytes);
    return left.text().bytes < right.text().bytes;
  }
  if (left.is<List>() && right.is<List>()) {
    return std::ranges::lexicographical_compare(
        left.as<List>()->items(), right.as<List>()->items(),
        [&](const Value& a, const Value& b) { return less(a, b, workspace); });
  }
  fail("cannot order {} and {}.", left.description(), right.description());
}

const Value* find(std::span<const Entry> entries, const Value& key, Workspace& workspace) {
  const auto* name = key.as<Text>();
  // Names are nearly all the keys there are, so they are compared in place.
  if (name) workspace.step(entries.size() * (4 + name->bytes.size() / 16) / 16);
  for (const Entry& entry : entries) {
    const auto* other = entry.key.as<Text>();
    if (name ? other && other->bytes == name->bytes : equal(entry.key, key, workspace)) return &entry.value;
  }
  return nullptr;
}

void assign(Entries& entries, const Value& key, const Value& value, Workspace& workspace) {
  if (const Value* old = find(entries, key, workspace)) {
    *const_cast<Value*>(old) = value;
  } else {
    entries.push_back({key, value});
  }
}

List iterate(const Value& value, Workspace& workspace) {
  if (const auto* list = value.as<List>()) return {list->first, list->size};
  Values items(workspace);
  if (const auto* dict = value.as<Dict>()) {
    for (const Entry& entry : dict->entries()) items.push_back(entry.key);
  } else if (const auto* text = value.as<Text>()) {
    for (Text rest = *text; !rest.bytes.empty();) {
      const size_t length = first_character(rest.bytes).size();
      items.push_back(rest.slice(0, length));
      rest = rest.slice(length);
    }
  } else if (!value.is<Undefined>()) {
    value.fail_expecting("a list, a dict or a string");
  }
  return as_list(items);
}

}  // namespace attn_run::jinja
