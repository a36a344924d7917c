#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "attn_run/formats/rows.h"

namespace attn_run {

inline constexpr std::string_view blank_characters = " \t\n";

// The bytes of the row being read. Past the limit, only their hash is kept.
class RowText {
 public:
  void append(std::string_view bytes);
  void clear();

  bool empty() const { return text_.empty(); }
  bool too_long() const { return too_long_; }
  std::string_view text() const { return text_; }
  uint64_t hash() const;

 private:
  std::string text_;
  bool too_long_ = false;
  uint64_t dropped_hash_ = 0;
};

// Turns the text of one format into rows.
class RowParser {
 public:
  virtual ~RowParser() = default;

  // `piece` is some text of the line numbered `line`, or else the "\n" that ends every line, the last too.
  virtual void take(std::string_view piece, uint64_t line) = 0;
  virtual void finish() = 0;

  std::deque<InputRow> rows;  // whole, and not yet numbered
  bool is_proofread = false;  // whether all the text so far is known to be UTF-8

 protected:
  void append(std::string_view bytes, uint64_t line) {
    if (row_.empty()) first_line_ = line;
    row_.append(bytes);
  }

  // Ends the row with the fields that `parse` makes of its text, or with the Error that it throws.
  void end_row(const std::function<Json(std::string_view)>& parse);

  RowText row_;
  uint64_t first_line_ = 0;
};

// As check_utf8, with the advice that suits a file of rows.
void check_row_utf8(std::string_view bytes);

// Whether the start of a .txt file is a table, as Excel saves one: even tabs, or a header of what is needed.
bool starts_like_table(std::string_view text, const RowOptions& options);

std::unique_ptr<RowParser> make_json_parser(RowFormat format);
std::unique_ptr<RowParser> make_table_parser(RowOptions options);

}  // namespace attn_run
