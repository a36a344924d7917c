#include "fields.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "attn_run/base/error.h"

namespace attn_run::batch {
namespace {

// `choices` and `stop` also take one text, so a list in another spelling would pass for that. DuckDB writes
// [a, b], which does not tell where a choice starts, while "[END]" is a fine text to stop at.
bool is_meant_as_list(std::string_view name, std::string_view text) {
  const bool in_brackets =
      text.size() > 2 && (text.starts_with('[') || text.starts_with('{') || text.starts_with("c("));
  if (name == "choices") return in_brackets || text.find_first_of(",;|\n") != text.npos;
  return name == "stop" && in_brackets && text.find_first_of(",'\"") != text.npos;
}

}  // namespace

void drop_empty_cells(Json& fields, std::span<const std::string> names) {
  const auto drop_if_empty = [&](const std::string& name) {
    const Json* cell = find_field(fields, name);
    if (cell == nullptr) return;
    // R and spreadsheets spell out a missing value. Only these three might really hold such a text.
    const bool is_free_text = name == "id" || name == "prompt" || name == "continuation";
    if (*cell == "" || (!is_free_text && (*cell == "NA" || *cell == "#N/A"))) fields.erase(name);
  };
  drop_if_empty("id");
  std::ranges::for_each(names, drop_if_empty);
}

void parse_cell(Json& fields, std::string_view name) {
  const auto cell = fields.find(name);
  if (cell == fields.end() || !cell->is_string()) return;
  const auto& text = cell->get_ref<const std::string&>();
  if (std::optional<Json> value = in_context(name, [&] { return parse_list_cell(text); })) {
    *cell = std::move(*value);
  } else if (is_meant_as_list(name, text)) {
    fail(R"({}: expected a list as JSON writes it, such as [" yes", " no"], but found {})", name,
         excerpt(text));
  }
}

Json Workload::failure(const Item& item, const std::string& message) {
  Json members{{"error", message}};
  if (item.record->results > 1) members["sample"] = item.sample;
  return with_meta(std::move(members), item.record->row.fields);
}

Json Workload::with_meta(Json members, const Json& fields) {
  constexpr size_t most_mentioned = 100;
  const auto is_news = [&](const std::string& name) {
    const std::scoped_lock lock(mentioning_);
    return mentioned_.size() < most_mentioned && mentioned_.insert(name).second;
  };
  Json::object_t meta;
  std::vector<std::string> news;
  for (const auto& [name, value] : fields.items()) {
    if (keep_ ? std::ranges::count(*keep_, name) == 0 : name == "id" || is_setting(fields, name)) continue;
    meta.emplace_back(name, value);
    if (announce_ && !keep_ && is_news(name)) news.push_back(excerpt(name));
  }
  if (!news.empty()) spdlog::info("not a setting, so returned under meta: {}", fmt::join(news, ", "));
  for (const std::string& name : keep_ && !fields.empty() ? *keep_ : std::span<const std::string>()) {
    if (!fields.contains(name) && is_news(name))
      spdlog::warn("{}: a row has no field {}", spell_name("keep"), excerpt(name));
  }
  if (!meta.empty()) members["meta"] = std::move(meta);
  return members;
}

}  // namespace attn_run::batch
