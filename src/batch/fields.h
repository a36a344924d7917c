// What all workloads do with a row's fields.
#pragma once

#include <functional>
#include <set>
#include <span>

#include "attn_run/base/json_object.h"
#include "attn_run/batch/workload.h"

namespace attn_run::batch {

// In a table, an empty cell under one of `names`, or under `id`, is no field at all. Nor is R's NA
// under a setting.
void drop_empty_cells(Json& fields, std::span<const std::string> names);

// In a table, a cell that holds a list or object stands for it. One that cannot be read is an Error.
void parse_cell(Json& fields, std::string_view name);

// Gathers the fields that a result hands back.
class Meta {
 public:
  // `announce` names each such field in the log once, since it may be a misspelt setting.
  Meta(Keep keep, bool announce) : keep_(std::move(keep)), announce_(announce) {}

  // Null if there are none. `id` and the fields that are `used` stay out, unless the user lists them.
  Json of(const Json& fields, const std::function<bool(const std::string&)>& used);

  std::span<const std::string> kept() const { return keep_ ? *keep_ : std::span<const std::string>(); }
  Json setting() const { return keep_ ? Json(*keep_) : Json(); }

 private:
  bool is_news(const std::string& name);

  Keep keep_;
  bool announce_;
  std::set<std::string> mentioned_;
};

}  // namespace attn_run::batch
