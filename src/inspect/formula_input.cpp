#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/inspect/formula.h"

namespace attn_run {
namespace {

constexpr std::string_view two_forms = "Give q, k and v, or x with w_q, w_k and w_v.";
constexpr std::array<std::string_view, 16> field_names{
    "q",   "k",     "v",      "x",        "memory", "w_q",   "w_k",    "w_v",
    "w_o", "heads", "causal", "key_mask", "mask",   "scale", "tokens", "key_tokens"};

void check_names(const Json& input) {
  if (!input.is_object()) fail("found {}, but expected a JSON object. {}", excerpt(input), two_forms);
  JsonObject(input).allow_keys(field_names);
  for (const char* direct : {"q", "k", "v"}) {
    for (const char* projected : {"x", "memory", "w_q", "w_k", "w_v"}) {
      if (find_field(input, direct) && find_field(input, projected))
        fail("{} and {} cannot go together. {}", direct, projected, two_forms);
    }
  }
}

// `count` items, one for each `what`, each made by read(item, its name).
template <class Read>
auto read_list(const Json& list, const std::string& name, size_t count, std::string_view what, Read read) {
  if (!list.is_array() || list.size() != count)
    fail("{} is {}, but must be a list of {}: one for each {}", name, excerpt(list), count, what);
  std::vector<decltype(read(list, name))> items;
  for (const Json& item : list) items.push_back(read(item, fmt::format("{}[{}]", name, items.size())));
  return items;
}

double read_number(const Json& value, const std::string& name) {
  if (!value.is_number()) fail("{} is {}, but must be a number", name, excerpt(value));
  return value;
}

bool read_flag(const Json& value, const std::string& name) {
  if (value.is_boolean()) return value;
  if (value != 0 && value != 1) fail("{} is {}, but must be true or false, or 1 or 0", name, excerpt(value));
  return value == 1;
}

std::string read_label(const Json& value, const std::string& name) {
  if (!value.is_string()) fail("{} is {}, but must be text", name, excerpt(value));
  return value;
}

Numbers read_matrix(const Json& input, const std::string& name) {
  const Json* rows = find_field(input, name);
  if (rows == nullptr) fail("{} is missing. {}", name, two_forms);
  if (!rows->is_array() || rows->empty() || !rows->front().is_array() || rows->front().empty())
    fail("{} is {}, but must be rows of numbers, such as [[1, 0.5], [0, 2]]", name, excerpt(*rows));
  return read_list(*rows, name, rows->size(), "row", [&](const Json& row, const std::string& row_name) {
    return read_list(row, row_name, rows->front().size(), "column of the first row", read_number);
  });
}

void check_cells(std::string_view what, size_t rows, size_t columns) {
  if (rows <= max_formula_cells / columns) return;
  fail("{} would have {} rows of {}, and the limit is 2^26 = {} cells", what, with_commas(rows),
       with_commas(columns), with_commas(max_formula_cells));
}

// The matrix `name`, checked to multiply `left` from the right.
Numbers read_projection(const Json& input, const std::string& name, std::string_view left_name, size_t rows,
                        size_t columns) {
  Numbers right = read_matrix(input, name);
  if (right.size() != columns) {
    fail("{} has {} rows, but must have {}: one for each column of {}, as it is applied as {} @ {}", name,
         right.size(), columns, left_name, left_name, name);
  }
  check_cells(fmt::format("{} @ {}", left_name, name), rows, right[0].size());
  return right;
}

void read_qkv(const Json& input, Formula& formula) {
  formula.projected = find_field(input, "x") || find_field(input, "w_q");
  const auto read = [&](const std::string& name, const std::string& source) {
    if (!formula.projected) return read_matrix(input, name);
    const Numbers left = read_matrix(input, source);
    return multiply(left, read_projection(input, "w_" + name, source, left.size(), left[0].size()));
  };
  const std::string key_source = find_field(input, "memory") ? "memory" : "x";
  formula.q = read("q", "x");
  formula.k = read("k", key_source);
  formula.v = read("v", key_source);
  if (formula.q[0].size() != formula.k[0].size())
    fail("q has {} columns and k has {}, but they must have as many", formula.q[0].size(),
         formula.k[0].size());
  if (formula.k.size() != formula.v.size())
    fail("k has {} rows and v has {}, but each key needs one value", formula.k.size(), formula.v.size());
}

size_t read_heads(const Json& value, const Formula& formula) {
  if (!value.is_number_integer() || value <= 0)
    fail("heads is {}, but must be a whole number from 1", excerpt(value));
  const auto heads = value.get<size_t>();
  if (formula.q[0].size() % heads != 0 || formula.v[0].size() % heads != 0) {
    fail("heads is {}, but must divide the {} columns of q and the {} of v", heads, formula.q[0].size(),
         formula.v[0].size());
  }
  return heads;
}

void read_masks(const Json& input, Formula& formula) {
  const auto read_keys = [&](const Json& row, const std::string& name) {
    return read_list(row, name, formula.k.size(), "key", read_flag);
  };
  if (const Json* causal = find_field(input, "causal")) formula.causal = read_flag(*causal, "causal");
  if (const Json* mask = find_field(input, "key_mask")) formula.key_mask = read_keys(*mask, "key_mask");
  if (const Json* mask = find_field(input, "mask"))
    formula.mask = read_list(*mask, "mask", formula.q.size(), "query", read_keys);
}

void read_labels(const Json& input, Formula& formula) {
  if (const Json* tokens = find_field(input, "tokens"))
    formula.tokens = read_list(*tokens, "tokens", formula.q.size(), "query", read_label);
  if (const Json* tokens = find_field(input, "key_tokens")) {
    formula.key_tokens = read_list(*tokens, "key_tokens", formula.k.size(), "key", read_label);
  } else if (formula.q.size() == formula.k.size() && !find_field(input, "memory")) {
    formula.key_tokens = formula.tokens;
  }
}

}  // namespace

Formula parse_formula(const Json& input) {
  check_names(input);
  Formula formula;
  read_qkv(input, formula);
  if (const Json* heads = find_field(input, "heads")) formula.heads = read_heads(*heads, formula);
  check_cells("the heads' scores", formula.heads * formula.q.size(), formula.k.size());
  check_cells("the output", formula.q.size(), formula.v[0].size());
  if (find_field(input, "w_o"))
    formula.w_o = read_projection(input, "w_o", "z", formula.q.size(), formula.v[0].size());
  const size_t head_size = formula.q[0].size() / formula.heads;
  const Json* scale = find_field(input, "scale");
  formula.scale = scale ? read_number(*scale, "scale") : 1 / std::sqrt(static_cast<double>(head_size));
  read_masks(input, formula);
  read_labels(input, formula);
  return formula;
}

}  // namespace attn_run
