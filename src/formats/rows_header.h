#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "attn_run/formats/rows.h"
#include "rows_cells.h"

namespace attn_run {

// Without the blanks around it, nor quotes that blanks kept from being read as such.
std::string_view trim_cell(std::string_view text);

bool is_blank_cell(const std::string& cell);

// The names of a table's columns, spelled as the caller spells them.
class TableHeader {
 public:
  // Whether the cells name the columns that are needed.
  static bool fits(const Cells& cells, const RowOptions& options);

  TableHeader(const Cells& cells, const RowOptions& options);

  size_t size() const { return columns_.size(); }

  // A row as an object. It takes the cells' text.
  Json fields(Cells& cells) const;

 private:
  struct Column {
    std::string name;
    bool needed = false;
    bool unnamed = false;
    bool claimed = false;  // by one of the caller's names
  };

  void respell(const std::string& name, bool needed);
  void name_the_rest();

  std::vector<Column> columns_;
};

}  // namespace attn_run
