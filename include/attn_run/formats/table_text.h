// CSV and TSV as we write them, for data frames and spreadsheets alike.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run {

// Without it at the start of a file, spreadsheets take UTF-8 for a local encoding.
inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// A string as it is, nothing for null, and anything else as JSON.
std::string plain_text(const Json& value);

// The same, with an apostrophe before what a spreadsheet would run as a formula. Numbers keep their sign.
std::string to_cell(const Json& value);
// Without that apostrophe.
std::string from_cell(std::string_view cell);

// With quotes where RFC 4180 needs them, and a final LF.
std::string table_row(std::span<const std::string> cells, char separator);

// The cells of a row, or the whole ones of its start. Nothing if its quotes are wrong.
std::optional<std::vector<std::string>> parse_table_row(std::string_view text, char separator);

}  // namespace attn_run
