// Python's operators on template values.
#pragma once

#include "value.h"

namespace attn_run::jinja {

// `symbol` is one of + - * / // % ** ~.
Value calculate(std::string_view symbol, const Value& left, const Value& right, Workspace& workspace);

// `wanted in container`
bool contains(const Value& container, const Value& wanted, Workspace& workspace);

// object[key] and object.key; Undefined if there is no such item.
Value get_item(const Value& object, const Value& key, Workspace& workspace);

// object[start:stop:step], where any of the three may be None.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Workspace& workspace);

size_t length(const Value& value, Workspace& workspace);

}  // namespace attn_run::jinja
