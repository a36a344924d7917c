// Finds where each JSON value ends. The content, not the file's name, says how they are laid out.
#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "rows_parser.h"

namespace attn_run {
namespace {

bool is_blank(char byte) { return blank_characters.find(byte) != std::string_view::npos; }

Json parse_object(std::string_view text) {
  Json value = parse_exact_json(text);
  if (!value.is_object()) fail("found {}, but a row must be a JSON object", excerpt(value));
  return value;
}

// Whether each member is an object, and all have the same keys.
bool is_grid(const Json& object) {
  const auto keys = [](const Json& member) {
    return std::views::keys(member.get_ref<const Json::object_t&>());
  };
  return !object.empty() && std::all_of(object.begin(), object.end(), [&](const Json& member) {
    return member.is_object() && !member.empty() && std::ranges::equal(keys(member), keys(object.front()));
  });
}

bool has_row_numbers(const Json& object) {
  return std::ranges::all_of(
      std::views::keys(object.get_ref<const Json::object_t&>()),
      [](const std::string& key) { return !key.empty() && key.find_first_not_of("0123456789") == key.npos; });
}

// What pandas' to_json writes for orient columns (its default), index, split and table.
bool is_data_frame(const Json& object) {
  if (is_grid(object)) {
    const Json& first = object.front();
    return has_row_numbers(object) || (has_row_numbers(first) && (object.size() > 1 || first.contains("0")));
  }
  return object.contains("data") && object["data"].is_array() &&
         ((object.size() <= 3 && object.contains("columns") && object["columns"].is_array()) ||
          (object.size() == 2 && object.contains("schema") && object["schema"].contains("fields")));
}

// Columns under an index of names, or as lists. One row of many may look the same.
bool could_be_columns(const Json& object) {
  const auto is_column = [&](const Json& member) {
    return member.is_array() && member.size() == object.front().size();
  };
  const auto has_text = [](const Json& member) { return !member.empty() && member.front().is_string(); };
  return is_grid(object) || (std::all_of(object.begin(), object.end(), is_column) &&
                             std::any_of(object.begin(), object.end(), has_text));
}

[[noreturn]] void fail_data_frame() {
  fail(
      "this is a whole table in one JSON object, but each row must be an object of its own.\nIn pandas, save "
      "it with to_json(orient=\"records\"). If it is one row, put it in [ ].");
}

class JsonParser final : public RowParser {
 public:
  explicit JsonParser(RowFormat format) : format_(format) {}

  void take(std::string_view piece, uint64_t line) override {
    while (!piece.empty()) {
      switch (layout_) {
        case Layout::unknown: piece.remove_prefix(choose_layout(piece[0], line)); break;
        case Layout::lines: return take_line(piece, line);
        case Layout::indented: return take_indented(piece, line);
        case Layout::array: piece.remove_prefix(take_element(piece, line)); break;
        case Layout::closed: return take_rest(piece, line);
      }
    }
  }

  void finish() override {
    if (layout_ == Layout::array && row_.empty()) fail("the JSON array has no closing ]. Is it cut short?");
    if (layout_ == Layout::array) {
      fail("line {}: this row never ends. The file is cut short, or a quote or bracket is not closed.",
           first_line_);
    }
    if (!row_.empty()) end_loose_row(parse_object);
    if (doubtful_) fail_data_frame();
  }

 private:
  // `indented` is objects one after another, each from a "{" line to a "}" line, as jq prints them.
  enum class Layout { unknown, lines, indented, array, closed };

  // Decides by the first two bytes that are not blank. Returns how many bytes it used: 0 or 1.
  size_t choose_layout(char byte, uint64_t line) {
    if (row_.empty()) {
      if (is_blank(byte)) return 1;
      if (byte == '{' || byte == '[') {
        append({&byte, 1}, line);
        return 1;
      }
      layout_ = Layout::lines;
    } else if (byte == ' ' || byte == '\t') {
      append({&byte, 1}, line);
      return 1;
    } else if (row_.text()[0] == '{') {
      layout_ = byte == '\n' ? Layout::indented : Layout::lines;
    } else if (format_ == RowFormat::json || byte == '{' || byte == ']' || byte == '\n') {
      layout_ = Layout::array;
      row_.clear();
    } else {
      layout_ = Layout::lines;  // whose first is a broken row, such as [1, 2]
    }
    return 0;
  }

  // Ends a row that is in no array. The first may be a whole table in disguise.
  void end_loose_row(const std::function<Json(std::string_view)>& parse) {
    if (doubtful_) rows.push_back(*std::exchange(doubtful_, std::nullopt));
    end_row(parse);
    if (std::exchange(has_begun_, true) || !rows.back().error.empty()) return;
    const bool is_table = is_data_frame(rows.back().fields);
    if (!is_table && !(format_ == RowFormat::json && could_be_columns(rows.back().fields))) return;
    doubtful_ = std::move(rows.back());
    rows.pop_back();
    if (is_table && format_ != RowFormat::json) fail_data_frame();  // A pipe must not wait for a second row.
  }

  void take_line(std::string_view piece, uint64_t line) {
    if (piece != "\n") return append(piece, line);
    const size_t first = row_.text().find_first_not_of(blank_characters);
    if (first == std::string_view::npos && !row_.too_long()) return row_.clear();
    end_loose_row([&](std::string_view text) {
      if (text[first] == '{' || Json::accept(text)) return parse_object(text);
      fail(
          "not valid JSON: {} is not an object. For a table or plain text, use a .csv or .txt file or "
          "`input_format`.",
          excerpt(text.substr(0, 80)));
    });
  }

  void take_indented(std::string_view piece, uint64_t line) {
    if (piece[0] == '{' && row_.text().ends_with('\n'))
      end_loose_row(parse_object);  // the last one was not closed
    const std::string_view text = row_.text();
    const bool goes_on = line == first_line_ ? text.find_last_not_of(blank_characters) == 0 && text[0] == '{'
                                             : !text.empty() && !text.ends_with("\n}");
    if (piece == "\n" && goes_on) return append(piece, line);
    take_line(piece, line);
  }

  // Takes bytes up to the end of an element, or all of them, and returns how many.
  size_t take_element(std::string_view piece, uint64_t line) {
    if (row_.empty() && (is_blank(piece[0]) || piece[0] == ',' || piece[0] == ']')) {
      if (piece[0] == ']') layout_ = Layout::closed;
      return 1;
    }
    for (size_t at = 0; at < piece.size(); ++at) {
      const char byte = piece[at];
      if (in_string_) {
        in_string_ = escaped_ || byte != '"';
        escaped_ = !escaped_ && byte == '\\';
      } else if (byte == '"') {
        in_string_ = true;
      } else if (byte == '{' || byte == '[') {
        ++depth_;
      } else if (depth_ == 0 ? byte == ',' || byte == ']' : (byte == '}' || byte == ']') && depth_ == 1) {
        const size_t length = at + std::exchange(depth_, 0);  // with the element's own bracket
        append(piece.substr(0, length), line);
        end_row(parse_object);
        return length;
      } else if (depth_ > 0 && (byte == '}' || byte == ']')) {
        --depth_;
      }
    }
    append(piece, line);
    return piece.size();
  }

  static void take_rest(std::string_view piece, uint64_t line) {
    if (piece.find_first_not_of(blank_characters) == std::string_view::npos) return;
    fail("line {}: text follows the end of the JSON array. Give one array of objects, or an object per line.",
         line);
  }

  RowFormat format_;
  Layout layout_ = Layout::unknown;
  bool has_begun_ = false;
  std::optional<InputRow> doubtful_;  // the first row, until a second shows that it is one
  bool in_string_ = false;
  bool escaped_ = false;
  size_t depth_ = 0;  // inside an element of the array
};

}  // namespace

std::unique_ptr<RowParser> make_json_parser(RowFormat format) { return std::make_unique<JsonParser>(format); }

}  // namespace attn_run
