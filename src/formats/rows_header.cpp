#include "rows_header.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <unordered_set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "rows_parser.h"

namespace attn_run {
namespace {

// What two spellings of one name have in common: "Max Tokens " and "max_tokens" agree.
std::string folded(const std::string& name) {
  const std::unique_ptr<uint8_t, decltype(&std::free)> lower(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(name.c_str())), &std::free);
  std::string text(lower ? trim_cell(reinterpret_cast<const char*>(lower.get())) : "");
  std::ranges::replace_if(
      text, [](char byte) { return byte == ' ' || byte == '-' || byte == '\n'; }, '_');
  return text;
}

}  // namespace

std::string_view trim_cell(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blank_characters), text.size()));
  text = text.substr(0, text.find_last_not_of(blank_characters) + 1);
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

bool is_blank_cell(const std::string& cell) { return cell.find_first_not_of(blank_characters) == cell.npos; }

bool TableHeader::fits(const Cells& cells, const RowOptions& options) {
  if (options.needed.empty()) return !std::ranges::all_of(cells, is_blank_cell);
  std::unordered_set<std::string> names;
  for (const std::string& cell : cells) names.insert(folded(cell));
  return std::ranges::any_of(options.needed, [&](const Cells& set) {
    return std::ranges::all_of(set, [&](const std::string& name) { return names.contains(folded(name)); });
  });
}

TableHeader::TableHeader(const Cells& cells, const RowOptions& options) {
  if (cells.size() > max_columns) fail("the header has more than {} columns", with_commas(max_columns));
  for (const std::string& cell : cells) {
    check_row_utf8(cell);
    columns_.push_back({.name = std::string(trim_cell(cell))});
  }
  while (!columns_.empty() && columns_.back().name.empty()) columns_.pop_back();
  for (const Cells& set : options.needed) {
    for (const std::string& name : set) respell(name, true);
  }
  for (const std::string& name : options.known) respell(name, false);
  name_the_rest();
}

Json TableHeader::fields(Cells& cells) const {
  while (cells.size() > columns_.size() && is_blank_cell(cells.back())) cells.pop_back();
  if (cells.size() > columns_.size()) {
    fail("the row has {} cells, but the header names {}. Put quotes around a cell that holds the separator.",
         cells.size(), columns_.size());
  }
  Json::object_t object;
  object.reserve(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) {
    // Some programs leave out empty cells at the end, but a row cut before a needed one must not pass.
    if (i >= cells.size() && columns_[i].needed) continue;
    std::string cell = i < cells.size() ? std::move(cells[i]) : "";
    if (!columns_[i].unnamed || !cell.empty()) object.emplace_back(columns_[i].name, std::move(cell));
  }
  return object;
}

// The column that is spelled `name`, or else the one that is spelled like it, takes that name.
void TableHeader::respell(const std::string& name, bool needed) {
  const bool exact = std::ranges::find(columns_, name, &Column::name) != columns_.end();
  const std::string key = folded(name);
  size_t found = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    if (exact ? column.name != name : column.claimed || folded(column.name) != key) continue;
    if (found) fail("columns {} and {} are both named {}. Rename one.", found, i + 1, excerpt(name));
    column = {.name = name, .needed = needed || column.needed, .claimed = true};
    found = i + 1;
  }
}

// An unnamed third column is "column_3", and a second "note" there is "note_3".
void TableHeader::name_the_rest() {
  std::unordered_set<std::string> taken;
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    column.unnamed = column.name.empty();
    if (column.unnamed) column.name = fmt::format("column_{}", i + 1);
    while (!taken.insert(column.name).second) column.name += fmt::format("_{}", i + 1);
  }
}

}  // namespace attn_run
