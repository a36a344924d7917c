#pragma once

#include <string>
#include <vector>

namespace attn_run {

// Printable text.
using Cells = std::vector<std::string>;

// Lines of cells, each set to the right of its column.
class TextTable {
 public:
  // Widens the columns to hold these cells.
  void fit(const Cells& cells);
  std::string line(const Cells& cells) const;

 private:
  std::vector<size_t> widths_;
};

std::string format_table(const std::vector<Cells>& rows);

// To so many decimal places, with no sign on a zero.
std::string format_fixed(double value, int places);

}  // namespace attn_run
