#include "rows_cells.h"

#include <algorithm>
#include <cstdint>
#include <new>

namespace attn_run {

CellSplitter::CellSplitter(char separator, char quote) : separator_(separator) {
  csv_init(&parser_, CSV_STRICT);
  csv_set_delim(&parser_, static_cast<uint8_t>(separator));
  csv_set_quote(&parser_, static_cast<uint8_t>(quote));
  csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  csv_set_blk_size(&parser_, 65536);
}

CellSplitter::Result CellSplitter::add_line(std::string_view line) {
  if (!inside_quotes_) cells.clear();
  if (!inside_quotes_ && line.empty()) return Result::whole;
  while (line.remove_prefix(feed(line)), !line.empty()) {
    const size_t next = std::min(line.find_first_not_of(' '), line.size());
    if (line[0] == '"') {  // inside an unquoted cell, as in 5" disk
      csv_set_opts(&parser_, 0);
      line.remove_prefix(feed("\""));
      csv_set_opts(&parser_, CSV_STRICT);
    } else if (next > 0 && (next == line.size() || line[next] == separator_)) {
      line.remove_prefix(next);
    } else {
      drop_row();
      return Result::text_after_quote;
    }
  }
  inside_quotes_ = true;
  feed("\n");
  return inside_quotes_ ? Result::inside_quotes : Result::whole;
}

void CellSplitter::drop_row() {
  csv_fini(&parser_, nullptr, nullptr, nullptr);
  inside_quotes_ = false;
  cells.clear();
}

size_t CellSplitter::feed(std::string_view bytes) {
  const auto end_cell = [](void* text, size_t size, void* self) {
    Cells& row = static_cast<CellSplitter*>(self)->cells;
    if (row.size() <= max_columns) row.emplace_back(static_cast<const char*>(text), size);
  };
  const auto end_row = [](int, void* self) { static_cast<CellSplitter*>(self)->inside_quotes_ = false; };
  const size_t taken = csv_parse(&parser_, bytes.data(), bytes.size(), end_cell, end_row, this);
  if (csv_error(&parser_) == CSV_ENOMEM) throw std::bad_alloc();
  return taken;
}

}  // namespace attn_run
