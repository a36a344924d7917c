#pragma once

#include <unordered_map>

#include "attn_run/batch/workload.h"
#include "result_file.h"

namespace attn_run::batch {

// The separator of the table that an output's name asks for, or nothing for JSON Lines.
std::optional<char> table_separator(const std::filesystem::path& output, bool overwrite);

// Whether it asks for a NumPy array.
bool names_array(const std::filesystem::path& output, bool overwrite);

// Results as CSV or TSV: `id`, the row's own fields, the workload's columns, `error` and `check`.
class Table {
 public:
  // `fields` are those of the input's rows.
  Table(const Workload& workload, char separator, const std::vector<std::string>& fields);

  // Writes the header, or takes up the one that the file has. An Error if that is another table's.
  // If only the row's own columns differ, it keeps the old ones, or else `may_rewrite` the whole file.
  void open(ResultFile& file, bool may_rewrite);
  // Where the old rows start.
  uint64_t header_bytes() const { return header_bytes_; }

  // An Error if a part of the row, or of its result, would have no column.
  void check_fits(const Record& record) const;

  // `result` has the members that a line would have after `check`.
  std::string row(const Record& record, const std::string& check, const Json& result) const;

  // A stored row under today's header.
  std::string updated(const Record& record, std::string stored) const;

  // A stored row as a result line, with the members that resuming and counting read. Empty if it is damaged.
  std::string as_line(std::string_view stored) const;

  // Whether a kill could have left this at the file's end.
  bool could_be_torn(std::string_view stored) const;

 private:
  void lay_out(const std::vector<std::string>& fields);
  std::string header() const;
  std::vector<std::string> own_cells(const Record& record) const;
  std::vector<std::string> fields_under(std::span<const std::string> titles) const;
  bool has_good_row(const ResultFile& file) const;

  const Workload& workload_;
  char separator_;
  std::unordered_map<std::string, size_t> places_;  // of the row's own fields among the cells
  std::vector<Column> columns_;
  std::vector<std::string> titles_;  // of all cells
  uint64_t header_bytes_ = 0;
  std::shared_ptr<const Table> former_;  // that the stored rows belong to, while they are rewritten
};

}  // namespace attn_run::batch
