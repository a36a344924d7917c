#include "attn_run/inspect/text_rows.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/generate/plan.h"

namespace attn_run {

std::vector<std::vector<std::string>> text_columns() {
  std::vector<std::vector<std::string>> columns;
  for (const std::string_view name : text_fields) columns.push_back({std::string(name)});
  return columns;
}

PromptSpec row_prompt(Json row) {
  for (const std::string_view name : text_fields) {
    if (row[name].is_null() || row[name] == "") continue;
    if (name == "messages" && row[name].is_string()) row[name] = parse_json(row[name].get<std::string>());
    if (name == "messages" && row["system"] != "") row[name] = {{name, row[name]}, {"system", row["system"]}};
    PromptSpec spec;
    set_prompt(spec, row, name);
    return spec;
  }
  fail("there is no text. A row needs one of {}.", fmt::join(text_fields, ", "));
}

std::vector<TokenId> text_ids(const Model& model, PromptSpec spec, std::optional<bool> bos) {
  spec.raw = !holds_alternative<Messages>(spec.content);
  spec.bos = bos;
  std::vector<TokenId> ids = model.prompts.build(spec).ids;
  check_fits(model.config(), "the text", ids.size());
  return ids;
}

}  // namespace attn_run
