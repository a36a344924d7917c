#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run {

// Null if it is absent or null, or if `object` is none.
const Json* find_field(const Json& object, std::string_view key);

// Checked reading of a JSON object from a file or a request. Null counts as absent, and errors name the key.
// T is size_t, double, bool, std::string, or a vector of size_t, double or std::string.
class JsonObject {
 public:
  // `object` must outlive this. `prefix` leads each key in errors, as "rope_scaling." does.
  explicit JsonObject(const Json& object, std::string prefix = "");

  const Json& json() const { return *object_; }
  // Null if it is absent.
  const Json* raw(std::string_view key) const { return find_field(*object_, key); }
  // Even as null.
  bool mentions(std::string_view key) const;
  std::optional<JsonObject> child(std::string_view key) const;
  JsonObject need_child(std::string_view key) const;
  std::span<const Json> need_list(std::string_view key) const;

  template <class T>
  std::optional<T> find(std::string_view key) const;

  template <class T>
  T get(std::string_view key, const T& fallback) const {
    return find<T>(key).value_or(fallback);
  }

  template <class T>
  T need(std::string_view key) const {
    if (auto value = find<T>(key)) return *value;
    missing(key);
  }

  // An Error unless the setting is absent or has the one value that we implement.
  void allow_only(std::string_view key, const Json& value) const;
  // An Error that names the first other key.
  void allow_keys(std::span<const std::string_view> known) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view supported) const;

 private:
  [[noreturn]] void missing(std::string_view key) const;

  const Json* object_;
  std::string prefix_;
};

}  // namespace attn_run
