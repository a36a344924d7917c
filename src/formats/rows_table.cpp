// CSV and TSV: finds the header, and with it the separator, then names each row's cells.
#include <csv.h>
#include <spdlog/fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <unordered_set>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "rows_parser.h"

namespace attn_run {
namespace {

using Cells = std::vector<std::string>;

constexpr char never_in_utf8 = '\xFF';
constexpr uint64_t header_search_lines = 1000;
constexpr size_t max_columns = 65536;

// libcsv, a line at a time. Spaces belong to their cell: " Paris" and "Paris" are different tokens.
class CellSplitter {
 public:
  enum class Result { whole, inside_quotes, text_after_quote };

  explicit CellSplitter(char separator, char quote = '"') : separator_(separator) {
    csv_init(&parser_, CSV_STRICT);
    csv_set_delim(&parser_, static_cast<uint8_t>(separator));
    csv_set_quote(&parser_, static_cast<uint8_t>(quote));
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });
    csv_set_blk_size(&parser_, 65536);
  }
  CellSplitter(const CellSplitter&) = delete;
  CellSplitter& operator=(const CellSplitter&) = delete;
  ~CellSplitter() { csv_free(&parser_); }

  Result add_line(std::string_view line) {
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

  void drop_row() {
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    inside_quotes_ = false;
    cells.clear();
  }

  void ignore_spaces_around_cells() { csv_set_space_func(&parser_, nullptr); }

  char separator() const { return separator_; }

  Cells cells;  // one more than max_columns at most

 private:
  // Returns how many bytes it took, which is fewer at a misplaced quote.
  size_t feed(std::string_view bytes) {
    const auto end_cell = [](void* text, size_t size, void* self) {
      Cells& row = static_cast<CellSplitter*>(self)->cells;
      if (row.size() <= max_columns) row.emplace_back(static_cast<const char*>(text), size);
    };
    const auto end_row = [](int, void* self) { static_cast<CellSplitter*>(self)->inside_quotes_ = false; };
    const size_t taken = csv_parse(&parser_, bytes.data(), bytes.size(), end_cell, end_row, this);
    if (csv_error(&parser_) == CSV_ENOMEM) throw std::bad_alloc();
    return taken;
  }

  csv_parser parser_;
  char separator_;
  bool inside_quotes_ = false;
};

// Without the blanks around it, nor quotes that blanks kept from being read as such.
std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blank_characters), text.size()));
  text = text.substr(0, text.find_last_not_of(blank_characters) + 1);
  const bool quoted = text.size() >= 2 && text.starts_with('"') && text.ends_with('"');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

bool is_blank_cell(const std::string& cell) { return cell.find_first_not_of(blank_characters) == cell.npos; }

// Only separators, or the fence of a table that was copied out of Markdown.
bool is_filler(std::string_view line) {
  return line.find_first_not_of(",; \t") == line.npos || line == "```";
}

// Typed as "id, prompt, note": the space belongs to the separator.
bool is_spaced(const Cells& header) {
  const auto spaced = [](const std::string& name) { return name.starts_with(' ') && !name.ends_with(' '); };
  return header.size() > 1 && header[0] == trim(header[0]) &&
         std::all_of(header.begin() + 1, header.end(), spaced);
}

// What two spellings of one name have in common: "Max Tokens " and "max_tokens" agree.
std::string folded(const std::string& name) {
  const std::unique_ptr<uint8_t, decltype(&std::free)> lower(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(name.c_str())), &std::free);
  std::string text(lower ? trim(reinterpret_cast<const char*>(lower.get())) : "");
  std::ranges::replace_if(
      text, [](char byte) { return byte == ' ' || byte == '-' || byte == '\n'; }, '_');
  return text;
}

class Header {
 public:
  static bool fits(const Cells& cells, const RowOptions& options) {
    if (options.needed.empty()) return !std::ranges::all_of(cells, is_blank_cell);
    std::unordered_set<std::string> names;
    for (const std::string& cell : cells) names.insert(folded(cell));
    return std::ranges::any_of(options.needed, [&](const Cells& set) {
      return std::ranges::all_of(set, [&](const std::string& name) { return names.contains(folded(name)); });
    });
  }

  Header(const Cells& cells, const RowOptions& options) {
    if (cells.size() > max_columns) fail("the header has more than {} columns", with_commas(max_columns));
    for (const std::string& cell : cells) {
      check_utf8(cell);
      columns_.push_back({.name = std::string(trim(cell))});
    }
    while (!columns_.empty() && columns_.back().name.empty()) columns_.pop_back();
    for (const Cells& set : options.needed) {
      for (const std::string& name : set) respell(name, true);
    }
    for (const std::string& name : options.known) respell(name, false);
    name_the_rest();
  }

  Json fields(Cells& cells) const {
    while (cells.size() > columns_.size() && is_blank_cell(cells.back())) cells.pop_back();
    if (cells.size() > columns_.size()) {
      fail(
          "the row has {} cells, but the header names {}. Put quotes around a cell that holds the separator.",
          cells.size(), columns_.size());
    }
    Json::object_t object;
    object.reserve(columns_.size());
    for (size_t i = 0; i < columns_.size(); ++i) {
      // Some programs leave out empty cells at the end, but a row cut before a needed one must not pass.
      if (i >= cells.size() && columns_[i].needed) continue;
      std::string cell = i < cells.size() ? std::move(cells[i]) : "";
      if (!columns_[i].unnamed || !cell.empty()) object.emplace_back(columns_[i].name, std::move(cell));
    }
    return object;
  }

 private:
  struct Column {
    std::string name;
    bool needed = false;
    bool unnamed = false;
    bool claimed = false;  // by one of the caller's names
  };

  // The column that is spelled `name`, or else the one that is spelled like it, takes that name.
  void respell(const std::string& name, bool needed) {
    const bool exact = std::ranges::find(columns_, name, &Column::name) != columns_.end();
    const std::string key = folded(name);
    size_t found = 0;
    for (size_t i = 0; i < columns_.size(); ++i) {
      Column& column = columns_[i];
      if (exact ? column.name != name : column.claimed || folded(column.name) != key) continue;
      if (found) fail("columns {} and {} are both named {}. Rename one.", found, i + 1, excerpt(name));
      column = {.name = name, .needed = needed || column.needed, .claimed = true};
      found = i + 1;
    }
  }

  // An unnamed third column is "column_3", and a second "note" there is "note_3".
  void name_the_rest() {
    std::unordered_set<std::string> taken;
    for (size_t i = 0; i < columns_.size(); ++i) {
      Column& column = columns_[i];
      column.unnamed = column.name.empty();
      if (column.unnamed) column.name = fmt::format("column_{}", i + 1);
      while (!taken.insert(column.name).second) column.name += fmt::format("_{}", i + 1);
    }
  }

  std::vector<Column> columns_;
};

class TableParser final : public RowParser {
 public:
  explicit TableParser(RowOptions options) : options_(std::move(options)) {
    for (const char separator : {',', ';', '\t'}) splitters_.emplace_back(separator);
  }

  void take(std::string_view piece, uint64_t line) override {
    if (piece != "\n") {
      quotes_ += static_cast<size_t>(std::ranges::count(piece, '"'));
      return append(piece, line);
    }
    if (header_ ? end_line(line) : seek_header(line)) {
      row_.clear();
      quotes_ = 0;
    } else {
      append(piece, line);
    }
    line_start_ = row_.text().size();
  }

  void finish() override {
    if (!row_.empty()) fail_unclosed();
    if (!header_ && !widest_.empty()) fail_without_header();
  }

 private:
  // Returns whether the line ends the row.
  bool end_line(uint64_t line) {
    CellSplitter& splitter = splitters_.front();
    if (row_.too_long()) {
      splitter.drop_row();
      if (quotes_ % 2 == 0) end_row(nullptr);
      return row_.empty();
    }
    const CellSplitter::Result result = splitter.add_line(row_.text().substr(line_start_));
    if (result == CellSplitter::Result::inside_quotes) return false;
    if (result == CellSplitter::Result::text_after_quote) {
      if (line != first_line_) fail_unclosed();
      end_row([&](std::string_view text) { return read_without_quoting(text); });
    } else if (!is_filler(row_.text()) && !std::ranges::all_of(splitter.cells, is_blank_cell)) {
      end_row([&](std::string_view) { return header_->fields(splitter.cells); });
    }
    return true;
  }

  // Tab-separated and one-column files often have no quoting: "Yes," she said.
  Json read_without_quoting(std::string_view text) const {
    const char separator = splitters_.front().separator();
    if (separator != '\t' && separator != never_in_utf8) {
      fail("text follows a cell's closing quote. Write a quote inside a quoted cell twice: \"\".");
    }
    CellSplitter plain(separator, '\xFE');
    plain.add_line(text);
    return header_->fields(plain.cells);
  }

  // Reads the line under each separator. Of those that make it a header, the one with most cells wins.
  bool seek_header(uint64_t line) {
    if (row_.too_long()) fail("line {} is larger than the limit of {} MiB", line, max_row_bytes >> 20);
    const std::string_view text = row_.text();
    if (const std::string_view hint = trim(text); hint.size() == 5 && hint.starts_with("sep=")) {
      splitters_.clear();
      splitters_.emplace_back(hint[4]);
      return true;
    }
    const CellSplitter* best = nullptr;
    for (CellSplitter& splitter : splitters_) {
      if (splitter.add_line(text) != CellSplitter::Result::whole) continue;
      const Cells& cells = splitter.cells;
      if (cells.size() > widest_.size() && !std::ranges::all_of(cells, is_blank_cell)) widest_ = cells;
      if (Header::fits(cells, options_) && (!best || cells.size() > best->cells.size())) best = &splitter;
    }
    if (best && !is_filler(text)) {
      in_context(fmt::format("line {}", line), [&] { header_.emplace(best->cells, options_); });
      // One column shows no separator, and its cells may hold any of them unquoted.
      const char separator = best->cells.size() == 1 ? never_in_utf8 : best->separator();
      const bool spaced = is_spaced(best->cells);
      splitters_.clear();
      splitters_.emplace_back(separator);
      if (spaced) splitters_.front().ignore_spaces_around_cells();
    } else if (!text.empty()) {
      if (widest_.empty()) widest_ = {std::string(text)};
      if (++lines_searched_ == header_search_lines) fail_without_header();
    }
    return true;
  }

  [[noreturn]] void fail_unclosed() const {
    fail(
        "line {}: a quote opens a cell and is never closed. Close it, and write a quote inside a cell twice.",
        first_line_);
  }

  [[noreturn]] void fail_without_header() const {
    std::vector<std::string> sets;
    for (const Cells& set : options_.needed) sets.push_back(fmt::format("{}", fmt::join(set, " and ")));
    fail(
        "no header names the column {}; the likeliest row has {}.\nName the columns in a row above the data, "
        "separated by commas, semicolons or tabs.",
        printable(fmt::format("{}", fmt::join(sets, ", or "))), excerpt(widest_));
  }

  RowOptions options_;
  std::list<CellSplitter> splitters_;  // one for each separator that is still possible
  std::optional<Header> header_;
  Cells widest_;  // of the rows that were not the header
  uint64_t lines_searched_ = 0;
  size_t line_start_ = 0;  // in the row's text
  size_t quotes_ = 0;      // in the row: they show where one too long to parse ends
};

}  // namespace

std::unique_ptr<RowParser> make_table_parser(RowOptions options) {
  return std::make_unique<TableParser>(std::move(options));
}

}  // namespace attn_run
