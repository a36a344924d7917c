#include "text_table.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "label.h"

namespace attn_run {

void TextTable::fit(const Cells& cells) {
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (size_t i = 0; i < cells.size(); ++i) widths_[i] = std::max(widths_[i], display_width(cells[i]));
}

std::string TextTable::line(const Cells& cells) const {
  std::string text;
  for (size_t i = 0; i < cells.size(); ++i) text += align_right(cells[i], widths_[i] + (i == 0 ? 0 : 2));
  return text.substr(0, text.find_last_not_of(' ') + 1) + "\n";
}

std::string format_table(const std::vector<Cells>& rows) {
  TextTable table;
  for (const Cells& row : rows) table.fit(row);
  std::string text;
  for (const Cells& row : rows) text += table.line(row);
  return text;
}

std::string format_fixed(double value, int places) {
  const std::string text = fmt::format("{:.{}f}", value, places);
  return text.starts_with('-') && text.find_first_not_of("-0.") == std::string::npos ? text.substr(1) : text;
}

}  // namespace attn_run
