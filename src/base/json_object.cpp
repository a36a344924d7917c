#include "attn_run/base/json_object.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

template <class T>
struct JsonKind;

template <>
struct JsonKind<size_t> {
  static constexpr std::string_view name = "a whole number";
  static bool fits(const Json& value) {
    const double number = value.is_number() ? value.get<double>() : -1;
    return number >= 0 && number <= 0x1p40 && number == std::floor(number);
  }
};

template <>
struct JsonKind<double> {
  static constexpr std::string_view name = "a number";
  static bool fits(const Json& value) { return value.is_number(); }
};

template <>
struct JsonKind<bool> {
  static constexpr std::string_view name = "true or false";
  static bool fits(const Json& value) { return value.is_boolean(); }
};

template <>
struct JsonKind<std::string> {
  static constexpr std::string_view name = "text";
  static bool fits(const Json& value) { return value.is_string(); }
};

template <class T>
struct JsonKind<std::vector<T>> {
  static constexpr std::string_view name = std::is_arithmetic_v<T> ? "a list of numbers" : "a list of texts";
  static bool fits(const Json& value) {
    return value.is_array() && std::all_of(value.begin(), value.end(), JsonKind<T>::fits);
  }
};

}  // namespace

JsonObject::JsonObject(const Json& object, std::string prefix)
    : object_(&object), prefix_(std::move(prefix)) {
  if (!object.is_object()) fail("expected a JSON object, but found {}", excerpt(object));
}

const Json* find_field(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

bool JsonObject::mentions(std::string_view key) const { return object_->contains(key); }

std::optional<JsonObject> JsonObject::child(std::string_view key) const {
  const Json* value = raw(key);
  if (value == nullptr) return std::nullopt;
  const std::string name = prefix_ + std::string(key);
  return in_context(name, [&] { return JsonObject(*value, name + "."); });
}

JsonObject JsonObject::need_child(std::string_view key) const {
  if (auto found = child(key)) return *found;
  missing(key);
}

std::span<const Json> JsonObject::need_list(std::string_view key) const {
  const Json* value = raw(key);
  if (value == nullptr) missing(key);
  if (!value->is_array()) fail("{}{} is {}, but must be a list", prefix_, key, excerpt(*value));
  return value->get_ref<const Json::array_t&>();
}

template <class T>
std::optional<T> JsonObject::find(std::string_view key) const {
  const Json* value = raw(key);
  if (value == nullptr) return std::nullopt;
  if (!JsonKind<T>::fits(*value))
    fail("{}{} is {}, but must be {}", prefix_, key, excerpt(*value), JsonKind<T>::name);
  return value->get<T>();
}

template std::optional<size_t> JsonObject::find(std::string_view) const;
template std::optional<double> JsonObject::find(std::string_view) const;
template std::optional<bool> JsonObject::find(std::string_view) const;
template std::optional<std::string> JsonObject::find(std::string_view) const;
template std::optional<std::vector<size_t>> JsonObject::find(std::string_view) const;
template std::optional<std::vector<double>> JsonObject::find(std::string_view) const;
template std::optional<std::vector<std::string>> JsonObject::find(std::string_view) const;

void JsonObject::allow_only(std::string_view key, const Json& value) const {
  if (const Json* found = raw(key); found != nullptr && *found != value) refuse(key, value.dump());
}

void JsonObject::allow_keys(std::span<const std::string_view> known) const {
  for (const auto& [key, value] : object_->items()) {
    if (std::ranges::find(known, key) == known.end())
      fail("the key {} is unknown.\nThese are known: {}.", excerpt(prefix_ + key), fmt::join(known, ", "));
  }
}

void JsonObject::refuse(std::string_view key, std::string_view supported) const {
  const Json* value = raw(key);
  fail("{}{} is {}, which attn-run does not implement. It supports {}.", prefix_, key,
       value != nullptr ? excerpt(*value) : "absent", supported);
}

void JsonObject::missing(std::string_view key) const { fail("{}{} is missing", prefix_, key); }

}  // namespace attn_run
