#include "attn_run/formats/table_text.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/strings.h"
#include "rows_cells.h"

namespace attn_run {
namespace {

// As in -5, +0.25, -1e-07, -1,200.50 or -3%. A lone sign is harmless too.
bool is_signed_number(std::string_view text) {
  const std::string_view digits = text.substr(1);
  if (digits.find_first_not_of("0123456789.,%") == digits.npos) return true;
  return digits.find_first_not_of("0123456789.eE+-") == digits.npos && as_number<double>(digits) &&
         !digits.starts_with('-');
}

// Some spreadsheets trim a cell before they look at it.
bool would_run_as_formula(std::string_view cell) {
  const std::string_view text = trimmed(cell);
  if (text.starts_with('=') || text.starts_with('@')) return true;
  return (text.starts_with('+') || text.starts_with('-')) && !is_signed_number(text);
}

// As a number, it would lose its leading zeros or its last digits. Spreadsheets can take quotes to mean text.
bool is_code(std::string_view cell) {
  constexpr size_t exact_digits = 15;
  return cell.find_first_not_of("0123456789") == cell.npos &&
         (cell.size() > exact_digits || (cell.size() > 1 && cell.front() == '0'));
}

// Spreadsheets may split at all three separators at once, so any of them calls for quotes.
bool needs_quotes(std::string_view cell) {
  return cell.find_first_of(",;\t\"\r\n") != cell.npos || trimmed(cell) != cell || is_code(cell);
}

}  // namespace

std::string plain_text(const Json& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

std::string to_cell(const Json& value) {
  const std::string text = plain_text(value);
  std::string cell = would_run_as_formula(text) ? "'" : "";
  for (const char byte : text) {
    // At a NUL, pandas would drop the rest of the cell.
    if (byte == '\0') {
      cell += "\uFFFD";
    } else {
      cell += byte;
    }
  }
  return cell;
}

std::string from_cell(std::string_view cell) {
  return std::string(cell.substr(cell.starts_with('\'') && would_run_as_formula(cell.substr(1)) ? 1 : 0));
}

std::string table_row(std::span<const std::string> cells, char separator) {
  std::string row;
  for (const std::string& cell : cells) {
    // Readers guess from the first rows whether a file has quotes at all, so each row shows some.
    const bool is_last = &cell == &cells.back();
    const std::string_view quote = is_last || needs_quotes(cell) ? "\"" : "";
    row += quote;
    for (const char byte : cell) row.append(byte == '"' ? 2 : 1, byte);
    row += quote;
    row += is_last ? '\n' : separator;
  }
  return row;
}

std::optional<Cells> parse_table_row(std::string_view text, char separator) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  CellSplitter splitter(separator);
  if (splitter.add_line(text) == CellSplitter::Result::text_after_quote) return std::nullopt;
  return std::move(splitter.cells);
}

}  // namespace attn_run
