// CSV and TSV: finds the header, and with it the separator, then names each row's cells.
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <list>
#include <map>
#include <span>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "rows_header.h"
#include "rows_parser.h"

namespace attn_run {
namespace {

constexpr char never_in_utf8 = '\xFF';
constexpr uint64_t header_search_lines = 1000;
constexpr uint64_t most_caption_lines = 5;

// Without the empty cells that a spreadsheet pads a short row with.
size_t width(const Cells& cells) {
  return static_cast<size_t>(cells.rend() - std::find_if_not(cells.rbegin(), cells.rend(), is_blank_cell));
}

// Labels over groups of columns, as in "Who,,,What", count as few. The first cell is blank in pandas'
// headers.
size_t title_width(const Cells& cells) {
  const size_t all = width(cells);
  if (all == 0) return 0;
  const auto gaps =
      static_cast<size_t>(std::ranges::count_if(std::span(cells).subspan(1, all - 1), is_blank_cell));
  return 2 * gaps >= all ? all - gaps : all;
}

// The first lines that are not empty.
std::vector<std::string_view> first_lines(std::string_view text, size_t most) {
  std::vector<std::string_view> lines;
  while (!text.empty() && lines.size() < most) {
    const size_t length = std::min(text.find_first_of("\r\n"), text.size());
    if (length > 0) lines.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

// Whether there are several lines, each with the same number of tabs, and with `least` or more.
bool has_even_tabs(const std::vector<std::string_view>& lines, size_t least) {
  const auto tabs = [](std::string_view line) { return static_cast<size_t>(std::ranges::count(line, '\t')); };
  if (lines.size() < 2) return false;
  const size_t first = tabs(lines[0]);
  return first >= least &&
         std::ranges::all_of(lines, [&](std::string_view line) { return tabs(line) == first; });
}

// Only separators, or the fence of a table that was copied out of Markdown.
bool is_filler(std::string_view line) {
  return line.find_first_not_of(",; \t") == line.npos || line == "```";
}

// Typed as "id, prompt, note": the space belongs to the separator.
bool is_spaced(const Cells& header) {
  const auto spaced = [](const std::string& name) { return name.starts_with(' ') && !name.ends_with(' '); };
  return header.size() > 1 && header[0] == trim_cell(header[0]) &&
         std::all_of(header.begin() + 1, header.end(), spaced);
}

// Words, as in "Tickets, March 2024" or "Exported:,2024-03-01", where a row has a bare separator.
bool is_caption(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(",; \t") + 1);
  for (size_t at = 0; (at = line.find_first_of(",;\t", at)) != line.npos; ++at) {
    if (line[at + 1] != ' ' && !line.substr(0, at).ends_with(':')) return false;
  }
  return line.find_first_of(" :") != line.npos;
}

// A comment, or the fence that opens a table in Markdown.
bool is_remark(std::string_view line) {
  return line.starts_with("```") || (line.starts_with("# ") && is_caption(line));
}

// The fewest columns of a table in which these cells could be a row of data. Such a row may be wider than its
// header: a comma in its text was not quoted, or it starts with its number and has notes at its end.
size_t least_columns(const Cells& cells) {
  const size_t all = width(cells);
  const auto continues_text = [](const std::string& cell) {
    return cell.starts_with(' ') && !is_blank_cell(cell);
  };
  if (all <= 2 || is_spaced(cells)) return all;
  if (!cells[0].empty() && cells[0].find_first_not_of("0123456789") == std::string::npos) return 2;
  return std::max<size_t>(all - static_cast<size_t>(std::ranges::count_if(cells, continues_text)), 2);
}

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
    if (!header_ && !widest_.empty()) fail_without_header("the likeliest row", widest_);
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
    } else if (is_data(splitter)) {
      if (line != first_line_ && splitter.separator() == '\t') refuse_joined_rows(line);
      end_row([&](std::string_view text) {
        if (one_space_apart_) refuse_lost_spaces(text, splitter.separator());
        return header_->fields(splitter.cells);
      });
    }
    return true;
  }

  bool is_data(const CellSplitter& splitter) const {
    const std::string_view text = row_.text();
    // "" is how a writer tells the only cell of a row from an empty line.
    if (splitter.separator() == never_in_utf8) return text.starts_with('"') || !is_filler(text);
    // `cat` of several files repeats the header.
    return !is_filler(text) && width(splitter.cells) > 0 && without_bom(text) != header_text_;
  }

  // Where the header is typed "a, b", a second space may line a cell up under its name, or else start a word.
  void refuse_lost_spaces(std::string_view text, char separator) const {
    bool quoted = false;
    for (size_t at = 0; at < text.size(); ++at) {
      quoted ^= text[at] == '"';
      if (quoted || text[at] != separator) continue;
      const size_t start = text.find_first_not_of(' ', at + 1);
      if (start == text.npos || start <= at + 2 || text[start] == '"' || text[start] == separator) continue;
      fail(
          "several spaces come before {}. If the cell starts with a space, put it in quotes; else leave one.",
          excerpt(text.substr(start)));
    }
  }

  // Many programs write TSV with no quoting. There, "Great phone and a later 5" would pass for one cell.
  void refuse_joined_rows(uint64_t line) const {
    if (!has_even_tabs(first_lines(row_.text(), header_search_lines),
                       std::max<size_t>(header_->size(), 2) - 1))
      return;
    fail(
        "line {}: a quote (\") opens a cell that ends on line {}, yet each of these lines has the tabs of a "
        "whole row.\nPut each cell that has a quote in quotes, with its own written twice, or save the table "
        "as CSV.",
        first_line_, line);
  }

  // Tab-separated and one-column files often have no quoting: "Yes," she said.
  Json read_without_quoting(std::string_view text) const {
    const char separator = splitters_.front().separator();
    if (text.find("\\\"") != text.npos && text.ends_with('"')) {
      fail(
          "a quoted cell has \\\". Write a quote inside it twice: \"\". In R, that is qmethod = \"double\".");
    }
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
    if (const std::string_view hint = trim_cell(text); hint.size() == 5 && hint.starts_with("sep=")) {
      splitters_.clear();
      splitters_.emplace_back(hint[4]);
      return true;
    }
    const CellSplitter* best = nullptr;
    for (CellSplitter& splitter : splitters_) {
      if (splitter.add_line(text) != CellSplitter::Result::whole) continue;
      const Cells& cells = splitter.cells;
      if (cells.size() > widest_.size() && !std::ranges::all_of(cells, is_blank_cell)) widest_ = cells;
      if (TableHeader::fits(cells, options_) && (!best || cells.size() > best->cells.size()))
        best = &splitter;
    }
    const bool is_empty_row = is_filler(text) || text == R"("")";
    if (best && !is_empty_row) {
      refuse_lost_rows(*best);
      in_context(fmt::format("line {}", line), [&] { take_header(*best); });
    } else if (!text.empty()) {
      if (!is_empty_row && !is_remark(text)) note_title(line);
      if (widest_.empty()) widest_ = {std::string(text)};
      if (++lines_searched_ == header_search_lines) fail_without_header("the likeliest row", widest_);
    }
    after_empty_row_ = is_empty_row;
    return true;
  }

  void note_title(uint64_t line) {
    const bool could_be_row = !is_caption(row_.text()) || lines_searched_ >= most_caption_lines;
    for (const CellSplitter& splitter : splitters_) {
      const auto widen = [&](Title& widest) {
        if (title_width(splitter.cells) > title_width(widest.cells)) widest = {line, splitter.cells};
      };
      widen(titles_[splitter.separator()]);
      if (could_be_row) widen(titles_but_captions_[splitter.separator()]);
    }
  }

  // A line as wide as the header is no title, unless it is a caption and an empty row parts the two. It is
  // the real header, and the match is a cell of data.
  void refuse_lost_rows(const CellSplitter& best) {
    std::map<char, Title>& titles = after_empty_row_ ? titles_but_captions_ : titles_;
    const Title* found = nullptr;
    for (const CellSplitter& splitter : splitters_) {
      const Title& title = titles[splitter.separator()];
      const size_t columns = least_columns(splitter.cells);
      if (columns < (&splitter == &best ? 1 : 2) || title_width(title.cells) < columns) continue;
      if (!found) found = &title;
    }
    if (!found) return;
    // Show it split as well as it can be.
    for (const auto& [separator, title] : titles) {
      if (title.line == found->line && width(title.cells) > width(found->cells)) found = &title;
    }
    fail_without_header(fmt::format("line {}, which is too wide for a title,", found->line), found->cells);
  }

  void take_header(const CellSplitter& best) {
    header_.emplace(best.cells, options_);
    header_text_ = row_.text();
    // One column shows no separator, and its cells may hold any of them unquoted.
    const char separator = best.cells.size() == 1 ? never_in_utf8 : best.separator();
    const bool spaced = is_spaced(best.cells);
    one_space_apart_ = spaced && header_text_.find("  ") == std::string::npos;
    splitters_.clear();
    splitters_.emplace_back(separator);
    if (spaced) splitters_.front().ignore_spaces_around_cells();
  }

  [[noreturn]] void fail_unclosed() const {
    fail(
        "line {}: a quote opens a cell and is never closed. Close it, and write a quote inside a cell twice.",
        first_line_);
  }

  [[noreturn]] void fail_without_header(std::string_view row, const Cells& cells) const {
    std::vector<std::string> sets;
    for (Cells missing : options_.needed) {
      const auto is_there = [&](const std::string& name) {
        return TableHeader::fits(cells, {.needed = {{name}}});
      };
      if (!std::ranges::all_of(missing, is_there)) std::erase_if(missing, is_there);
      sets.push_back(fmt::format("{}", fmt::join(missing, " and ")));
    }
    fail(
        "found no header, and no column {}; {} has {}.\nName the columns in the first row, separated by "
        "commas, semicolons or tabs. For a text on each line, give `input_format` text.",
        printable(fmt::format("{}", fmt::join(sets, ", or "))), row, excerpt(cells));
  }

  struct Title {
    uint64_t line = 0;
    Cells cells;
  };

  RowOptions options_;
  std::list<CellSplitter> splitters_;  // one for each separator that is still possible
  std::optional<TableHeader> header_;
  std::string header_text_;
  bool one_space_apart_ = false;
  Cells widest_;                  // of the rows that were not the header
  std::map<char, Title> titles_;  // the widest of those under each separator
  std::map<char, Title> titles_but_captions_;
  bool after_empty_row_ = false;
  uint64_t lines_searched_ = 0;
  size_t line_start_ = 0;  // in the row's text
  size_t quotes_ = 0;      // in the row: they show where one too long to parse ends
};

}  // namespace

bool starts_like_table(std::string_view text, const RowOptions& options) {
  const std::vector<std::string_view> lines = first_lines(text, 8);
  const auto has_inner_tab = [](std::string_view line) { return trim_cell(line).find('\t') != line.npos; };
  if (has_even_tabs(lines, 1) && std::ranges::any_of(lines, has_inner_tab)) return true;
  const auto is_header = [&](std::string_view line, char separator, size_t least_cells) {
    CellSplitter splitter(separator);
    splitter.add_line(line);
    const auto is_prose = [](const std::string& cell) { return cell.starts_with(' '); };
    return splitter.cells.size() >= least_cells && TableHeader::fits(splitter.cells, options) &&
           std::ranges::none_of(splitter.cells, is_prose);
  };
  if (lines.size() < 2 || options.needed.empty()) return false;
  return is_header(lines[0], ',', 1) || is_header(lines[0], ';', 2) ||
         std::ranges::any_of(lines, [&](std::string_view line) { return is_header(line, '\t', 2); });
}

std::unique_ptr<RowParser> make_table_parser(RowOptions options) {
  return std::make_unique<TableParser>(std::move(options));
}

}  // namespace attn_run
