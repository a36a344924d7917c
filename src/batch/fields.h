// What all workloads do with the cells of a table.
#pragma once

#include <span>

#include "attn_run/base/json_object.h"
#include "attn_run/batch/workload.h"

namespace attn_run::batch {

// In a table, an empty cell under one of `names`, or under `id`, is no field at all. Nor is R's NA
// under a setting.
void drop_empty_cells(Json& fields, std::span<const std::string> names);

// In a table, a cell that holds a list or object stands for it. One that cannot be read is an Error.
void parse_cell(Json& fields, std::string_view name);

// The list or object in a cell, written as JSON or as Python, NumPy or R print one.
std::optional<Json> parse_list_cell(std::string_view cell);

}  // namespace attn_run::batch
