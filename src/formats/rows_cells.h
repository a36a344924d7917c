#pragma once

#include <csv.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace attn_run {

using Cells = std::vector<std::string>;

inline constexpr size_t max_columns = 65536;

// libcsv, a line at a time. Spaces belong to their cell: " Paris" and "Paris" are different tokens.
class CellSplitter {
 public:
  enum class Result { whole, inside_quotes, text_after_quote };

  explicit CellSplitter(char separator, char quote = '"');
  CellSplitter(const CellSplitter&) = delete;
  CellSplitter& operator=(const CellSplitter&) = delete;
  ~CellSplitter() { csv_free(&parser_); }

  Result add_line(std::string_view line);
  void drop_row();

  void ignore_spaces_around_cells() { csv_set_space_func(&parser_, nullptr); }

  char separator() const { return separator_; }

  Cells cells;  // one more than max_columns at most

 private:
  // Returns how many bytes it took, which is fewer at a misplaced quote.
  size_t feed(std::string_view bytes);

  csv_parser parser_;
  char separator_;
  bool inside_quotes_ = false;
};

}  // namespace attn_run
