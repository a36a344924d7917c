// Checked access to the objects in a tokenizer.json.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <type_traits>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"

namespace attn_run::text {

// Null if it is absent.
inline const Json& member(const Json& object, const char* key) {
  static const Json absent;
  if (!object.is_object()) fail("found {}; expected an object with \"{}\"", excerpt(object), key);
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

inline const Json::array_t& list(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_array()) fail("\"{}\" is {}; expected a list", key, excerpt(value));
  return value.get_ref<const Json::array_t&>();
}

// A bool, a uint64_t or a string. Without a fallback it is required.
template <class T>
T setting(const Json& object, const char* key, std::optional<T> fallback = std::nullopt) {
  const Json& value = member(object, key);
  if (value.is_null() && fallback) return *fallback;
  const Json example = T{};
  if (value.type() != example.type()) {
    fail("\"{}\" is {}; expected a {}", key, excerpt(value),
         example.is_number() ? "whole number" : example.type_name());
  }
  return value.get<T>();
}

[[noreturn]] inline void refuse(std::string_view what, const Json& found, std::string_view supported) {
  fail("the {} {} is not supported. These are: {}.", what, excerpt(found), supported);
}

}  // namespace attn_run::text
