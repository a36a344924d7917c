// The values of a template. They are views, into the template, its inputs or the render's Workspace, so
// copying and slicing cost nothing and threads share no counters.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "attn_run/jinja/template.h"

namespace attn_run::jinja {

inline constexpr size_t max_source_bytes = size_t{1} << 20;
inline constexpr size_t max_depth = 128;
inline constexpr size_t max_steps = 50'000'000;
inline constexpr size_t max_value_bytes = size_t{256} << 20;

struct Value;
struct Entry;
struct Node;
struct Scope;

struct Undefined {
  std::string_view name;  // what was looked for; empty for an `if` expression with no `else`
};

struct None {};

struct Text {
  std::string_view bytes;
  // The stretches that came from data, in order. They point into the buffer that `bytes` is part of.
  std::span<const std::string_view> data = {};

  Text slice(size_t begin, size_t count = std::string_view::npos) const {
    return {bytes.substr(begin, count), data};
  }
};

struct List {
  const Value* first = nullptr;
  size_t size = 0;
  bool is_tuple = false;

  std::span<const Value> items() const;
};

struct Dict {
  const Entry* first = nullptr;
  size_t size = 0;

  std::span<const Entry> entries() const;
};

struct Loop {
  List list;
  size_t index = 0;
};

struct Macro {
  const Node* definition = nullptr;
  const Scope* scope = nullptr;
};

// A Scope* is what namespace() returns: the only value that can change.
struct Value : std::variant<Undefined, None, bool, int64_t, double, Text, List, Dict, Loop, Macro, Scope*> {
  using variant::variant;

  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }

  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }

  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }

  // Each is an Error if the value is of another type.
  const Text& text() const;
  int64_t integer() const;
  double number() const;

  bool truth() const;

  // For messages: "a string", "a list".
  std::string description() const;

  // Throws "expected <wanted>, but found <description>".
  [[noreturn]] void fail_expecting(std::string_view wanted) const;
};

struct Entry {
  Value key;
  Value value;
};

inline std::span<const Value> List::items() const { return {first, size}; }
inline std::span<const Entry> Dict::entries() const { return {first, size}; }

// The memory and the budgets of one render. Nothing is freed before its end.
class Workspace {
 public:
  explicit Workspace(Dialect dialect) : is_strict_(dialect == Dialect::row) {}

  void step(size_t count = 1);
  void scan(std::string_view bytes) { step(1 + bytes.size() / 16); }
  void charge(size_t bytes);

  // In the row dialect, a missing value is an Error.
  const Value& checked(const Value& value) const;

  // Room for `count` values that need no destructor.
  template <class T>
  T* allocate(size_t count) {
    charge(count * sizeof(T));
    return static_cast<T*>(memory_.allocate(std::max<size_t>(count * sizeof(T), 1), alignof(T)));
  }

  template <class T>
  std::span<T> keep(std::span<const T> items) {
    T* copy = allocate<T>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), copy);
    return {copy, items.size()};
  }

  // The same bytes, all marked as data.
  Text as_data(std::string_view bytes);

  // One step, and one level of recursion for as long as it lives.
  class Level {
   public:
    explicit Level(Workspace& workspace);
    Level(const Level&) = delete;
    ~Level() { --workspace_.levels_; }

   private:
    Workspace& workspace_;
  };

 private:
  std::pmr::monotonic_buffer_resource memory_{16384};
  bool is_strict_;
  size_t steps_ = 0;
  size_t bytes_ = 0;
  size_t levels_ = 0;
};

// A growing array in a Workspace. Its elements outlive it, so a List or a Dict can point at them.
template <class T>
class Array {
 public:
  explicit Array(Workspace& workspace) : workspace_(&workspace) {}

  void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    capacity_ = std::max({capacity, 2 * capacity_, size_t{4}});
    T* larger = workspace_->allocate<T>(capacity_);
    std::uninitialized_copy(begin(), end(), larger);
    first_ = larger;
  }

  void append(std::span<const T> items) {
    reserve(size_ + items.size());
    std::uninitialized_copy(items.begin(), items.end(), end());
    size_ += items.size();
  }

  void push_back(const T& item) { append({&item, 1}); }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  T* begin() const { return first_; }
  T* end() const { return first_ + size_; }

 private:
  Workspace* workspace_;
  T* first_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

using Values = Array<Value>;
using Entries = Array<Entry>;

inline List as_list(const Values& values, bool is_tuple = false) {
  return {values.begin(), values.size(), is_tuple};
}
inline Dict as_dict(const Entries& entries) { return {entries.begin(), entries.size()}; }

struct Scope {
  Entries entries;
  const Scope* parent = nullptr;
};

// It lives in the workspace, since a macro or a namespace may outlast the block that made it.
inline Scope& new_scope(const Scope* parent, Workspace& workspace) {
  return *std::construct_at(workspace.allocate<Scope>(1), Scope{Entries(workspace), parent});
}

// Builds a string, and keeps track of the bytes that came from data.
class Writer {
 public:
  explicit Writer(Workspace& workspace) : workspace_(workspace) {}

  void add(std::string_view bytes, bool is_data = false);
  void add(const Text& text);

  Workspace& workspace() const { return workspace_; }
  Text text() const;
  Rendered take() { return std::move(result_); }

 private:
  void mark(Range range);

  Workspace& workspace_;
  Rendered result_;
};

// The stretches of `text.data` that overlap `text.bytes`.
std::span<const std::string_view> data_within(const Text& text);

// Python's == and <.
bool equal(const Value& left, const Value& right, Workspace& workspace);
bool less(const Value& left, const Value& right, Workspace& workspace);

const Value* find(std::span<const Entry> entries, const Value& key, Workspace& workspace);
void assign(Entries& entries, const Value& key, const Value& value, Workspace& workspace);

// What a `for` sees: a list's items, a dict's keys or a string's characters.
List iterate(const Value& value, Workspace& workspace);

}  // namespace attn_run::jinja
