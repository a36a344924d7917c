#pragma once

#include <optional>
#include <set>
#include <unordered_set>

#include "check.h"
#include "result_file.h"
#include "table.h"

namespace attn_run::batch {

// Reads what a result file held when it was opened.
class LineCursor {
 public:
  // `table` is null for JSON Lines.
  LineCursor(const ResultFile& file, uint64_t offset, const Table* table)
      : file_(file), table_(table), offset_(offset) {
    next();
  }

  // With its newline, unless it is torn. Empty at the end, and valid until next().
  std::string_view stored() const { return std::string_view(buffer_).substr(begin_, length_); }
  // The same, as JSON Lines would have it.
  std::string_view line() const { return table_ != nullptr ? decoded_ : stored(); }
  bool is_whole() const { return is_whole_; }
  uint64_t offset() const { return offset_; }
  void next();

 private:
  size_t find_end(size_t from, bool& in_quotes) const;

  const ResultFile& file_;
  const Table* table_;
  std::string decoded_;
  bool is_whole_ = false;
  uint64_t offset_;  // of the line
  std::string buffer_;
  size_t begin_ = 0;
  size_t length_ = 0;
};

// What the result file already has for an item.
struct Past {
  enum class Use {
    nothing,       // the item runs
    line,          // `line` is its result
    line_if_fails  // the item runs, and `line` is its result if it fails again
  };

  Use use = Use::nothing;
  std::string line;        // as it is stored
  uint64_t bytes = 0;      // of the old lines that the item's line takes the place of
  bool is_stored = false;  // those bytes are `line`
};

// Pairs the lines of an earlier run with the items of this one.
class OldLines {
 public:
  OldLines(ResultFile& file, Workload& workload, const Checks& checks, const Table* table, bool is_shard)
      : file_(file),
        workload_(workload),
        checks_(checks),
        table_(table),
        is_shard_(is_shard),
        cursor_(first_line()) {}

  bool ended() const { return cursor_.stored().empty(); }

  // For each item in turn. An Error if a good line in its place answers something else.
  Past take(const Item& item);

  // Once the input has ended: the bytes of the failed lines that are left. An Error if a good one is.
  uint64_t take_rest();

 private:
  // What the failed lines of the whole file allow.
  struct Failures {
    std::set<std::string> settings;        // that their errors ask to change
    std::unordered_set<uint64_t> sampled;  // hashes of the ids of rows with a failed sample
  };

  LineCursor first_line() const { return {file_, table_ != nullptr ? table_->header_bytes() : 0, table_}; }
  void check_torn(const Item& item, std::string_view start) const;
  Past take_torn(const Item& item, std::string_view start);
  Past take_failed(const Item& item, std::string_view start);
  Past take_good(const Item& item, std::string_view start);
  Past take_line(Past::Use use);
  std::string_view next_good_line();
  std::string allowed_change(const Item& item);
  bool stands(const Item& item, std::string_view line, const std::string& setting);
  bool is_asked_for(const std::string& setting);
  const Failures& failures();
  [[noreturn]] void refuse(std::string_view why) const;

  ResultFile& file_;
  Workload& workload_;
  const Checks& checks_;
  const Table* table_;
  bool is_shard_;
  LineCursor cursor_;
  uint64_t line_number_ = 1;
  std::optional<LineCursor> ahead_;       // at the first good line after some failed ones
  std::shared_ptr<const Record> mended_;  // the latest row that took the place of another
  bool saw_these_settings_ = false;
  std::optional<Failures> failures_;
};

}  // namespace attn_run::batch
