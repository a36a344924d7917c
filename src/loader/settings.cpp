#include "settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

template <class T>
struct Kind;

template <>
struct Kind<size_t> {
  static constexpr std::string_view name = "a whole number";
  static bool fits(const Json& value) {
    const double number = value.is_number() ? value.get<double>() : -1;
    return number >= 0 && number <= 0x1p40 && number == std::floor(number);
  }
};

template <>
struct Kind<double> {
  static constexpr std::string_view name = "a number";
  static bool fits(const Json& value) { return value.is_number(); }
};

template <>
struct Kind<bool> {
  static constexpr std::string_view name = "true or false";
  static bool fits(const Json& value) { return value.is_boolean(); }
};

template <>
struct Kind<std::string> {
  static constexpr std::string_view name = "text";
  static bool fits(const Json& value) { return value.is_string(); }
};

template <class T>
struct Kind<std::vector<T>> {
  static constexpr std::string_view name = std::is_arithmetic_v<T> ? "a list of numbers" : "a list of texts";
  static bool fits(const Json& value) {
    return value.is_array() && std::all_of(value.begin(), value.end(), Kind<T>::fits);
  }
};

}  // namespace

Settings::Settings(const Json& object, std::string prefix) : object_(&object), prefix_(std::move(prefix)) {
  if (!object.is_object()) fail("expected a JSON object, but found {}", excerpt(object));
}

const Json* Settings::raw(std::string_view key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool Settings::mentions(std::string_view key) const { return object_->contains(key); }

std::optional<Settings> Settings::child(std::string_view key) const {
  const Json* value = raw(key);
  if (value == nullptr) return std::nullopt;
  const std::string name = prefix_ + std::string(key);
  return in_context(name, [&] { return Settings(*value, name + "."); });
}

template <class T>
std::optional<T> Settings::find(std::string_view key) const {
  const Json* value = raw(key);
  if (value == nullptr) return std::nullopt;
  if (!Kind<T>::fits(*value))
    fail("{}{} is {}, but must be {}", prefix_, key, excerpt(*value), Kind<T>::name);
  return value->get<T>();
}

template std::optional<size_t> Settings::find(std::string_view) const;
template std::optional<double> Settings::find(std::string_view) const;
template std::optional<bool> Settings::find(std::string_view) const;
template std::optional<std::string> Settings::find(std::string_view) const;
template std::optional<std::vector<size_t>> Settings::find(std::string_view) const;
template std::optional<std::vector<double>> Settings::find(std::string_view) const;
template std::optional<std::vector<std::string>> Settings::find(std::string_view) const;

void Settings::allow_only(std::string_view key, const Json& value) const {
  if (const Json* found = raw(key); found != nullptr && *found != value) refuse(key, value.dump());
}

void Settings::refuse(std::string_view key, std::string_view supported) const {
  const Json* value = raw(key);
  fail("{}{} is {}, which attn-run does not implement. It supports {}.", prefix_, key,
       value != nullptr ? excerpt(*value) : "absent", supported);
}

void Settings::missing(std::string_view key) const { fail("{}{} is missing", prefix_, key); }

}  // namespace attn_run
