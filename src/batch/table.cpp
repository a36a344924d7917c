// A table is another spelling of the same results. Each of its rows can be read back as the line that it
// stands for, so resuming, mending and sharding know only lines. Three members of a line matter to a later
// run, but have no column, since few rows need them and a mend may bring them in. They follow the hashes in
// the last cell: "<request>-<model>-<settings> tokens=12 truncated_tokens=300".
#include "table.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <ranges>
#include <unordered_set>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/batch/run.h"
#include "attn_run/formats/table_text.h"
#include "old_lines.h"

namespace attn_run::batch {
namespace {

constexpr size_t most_columns = 16384;  // that a spreadsheet has
constexpr std::string_view own_prefix = "row_";

// Release 0.1 wrote JSON Lines under any name.
bool holds_json_lines(const std::filesystem::path& path) {
  std::error_code error;
  return is_regular_file(path, error) && std::ifstream(path).get() == '{';
}

[[noreturn]] void refuse_format(const std::filesystem::path& output, const std::string& extension) {
  const std::string name = printable(output.string());
  std::filesystem::path plain =
      std::filesystem::path(name).replace_extension(extension == ".gz" ? "" : ".csv");
  const std::string setup = extension == ".xlsx" ? "INSTALL excel; LOAD excel; " : "";
  const std::string recipe =
      extension == ".gz"
          ? fmt::format("gzip '{}'", plain.string())
          : fmt::format(
                R"sh(duckdb -c "{}COPY (FROM read_csv('{}', types={{'id': 'text'}})) TO '{}' (FORMAT {}{})")sh",
                setup, plain.string(), name, extension.substr(1), setup.empty() ? "" : ", HEADER");
  fail_usage("`output`: a {} file could not be resumed. Write {}, and then run:\n{}", extension,
             plain.string(), recipe);
}

std::string notes_of(const Json& result) {
  std::string notes;
  if (result.contains("token_ids") && !result.contains("choice_probs"))
    notes = fmt::format(" tokens={}", result["token_ids"].size());
  for (const char* name : {"truncated_tokens", "run_seed"}) {
    if (result.contains(name)) notes += fmt::format(" {}={}", name, result[name].dump());
  }
  return notes;
}

void read_notes(std::string_view notes, Json& line) {
  for (const auto part : std::views::split(notes, ' ')) {
    const std::string_view note(part.begin(), part.end());
    const size_t equals = note.find('=');
    if (equals != note.npos) line[note.substr(0, equals)] = parse_json(note.substr(equals + 1));
  }
}

void read_cell(const Column& column, const std::string& cell, Json& line) {
  if (column.key) {
    if (!cell.empty() || column.member == "json") line[column.member][*column.key] = from_cell(cell);
  } else if (column.member == "text" || column.member == "label" || column.member == "finish_reason") {
    line[column.member] = from_cell(cell);
  } else if (!cell.empty()) {
    line[column.member] = parse_exact_json(cell);
  }
}

}  // namespace

std::optional<char> table_separator(const std::filesystem::path& output, bool overwrite) {
  if (!overwrite && holds_json_lines(output)) return std::nullopt;
  const std::string extension = lower_case(output.extension().string());
  if (extension == ".parquet" || extension == ".xlsx" || extension == ".gz") refuse_format(output, extension);
  if (extension == ".csv") return ',';
  return extension == ".tsv" ? std::optional('\t') : std::nullopt;
}

bool names_array(const std::filesystem::path& output, bool overwrite) {
  return lower_case(output.extension().string()) == ".npy" && (overwrite || !holds_json_lines(output));
}

std::filesystem::path lines_file(const std::filesystem::path& output, bool overwrite) {
  return output.string() + (names_array(output, overwrite) ? ".jsonl" : "");
}

void check_output_name(const std::filesystem::path& output, bool overwrite, bool has_vectors) {
  if (names_array(output, overwrite) && !has_vectors)
    fail_usage("`output`: a .npy file holds the vectors of embed. Write .jsonl, .csv or .tsv.");
  if (names_array(output, overwrite) && is_written_directly(output))
    fail_usage(
        "`output`: an array's header is written last, so it must be a regular file. Write JSON Lines.");
  if (table_separator(output, overwrite)) return;
  const std::string extension = lower_case(output.extension().string());
  if (extension != ".csv" && extension != ".tsv") return;
  spdlog::warn("{} holds JSON Lines, and goes on as such. For a table, choose another {}.",
               printable(output.string()), spell_name("output"));
}

Json Column::value(const Json& result) const {
  // An answer that a schema made a string is shown without JSON's quotes.
  const Json* json = find_field(result, "json");
  if (member == "text" && json != nullptr && json->is_string()) return *json;
  const Json* found = find_field(result, member);
  if (found != nullptr && key && member == "sources") found = &found->at(0);  // the most used
  if (found != nullptr && key) found = find_field(*found, *key);
  return found != nullptr ? *found : Json();
}

Table::Table(const Workload& workload, char separator, const std::vector<std::string>& fields)
    : workload_(workload), separator_(separator) {
  columns_ = workload.columns(fields);
  lay_out(workload.keep().value_or(fields));
}

// Titles must differ in more than their case, for DuckDB. Those that we chose go first, then the row's.
void Table::lay_out(const std::vector<std::string>& fields) {
  std::unordered_set<std::string> taken{"id", "error", "check"};
  const auto claim = [&](const std::string& wish, std::string_view prefix) {
    std::string title = wish;
    for (size_t tries = 1; !taken.insert(lower_case(trimmed(title))).second; ++tries)
      title = fmt::format("{}{}{}", prefix, wish, tries > 1 ? fmt::format("_{}", tries) : "");
    return title;
  };
  for (const Column& column : columns_) {
    if (!column.key) taken.insert(column.title);
  }
  titles_ = {"id"};
  places_ = {{"id", 0}};
  for (const std::string& name : fields) {
    if (places_.emplace(name, titles_.size()).second) titles_.push_back(claim(name, own_prefix));
  }
  for (const Column& column : columns_)
    titles_.push_back(column.key ? claim(column.title, "answer_") : column.title);
  titles_.insert(titles_.end(), {"error", "check"});
  if (titles_.size() > most_columns)
    fail_usage("the table would have over {} columns. Name some with `keep`.", with_commas(most_columns));
}

std::string Table::header() const {
  std::vector<std::string> cells;
  for (const std::string& title : titles_) cells.push_back(to_cell(title));
  return std::string(byte_order_mark) + table_row(cells, separator_);
}

// The row's own fields, going by an earlier run's header.
std::vector<std::string> Table::fields_under(std::span<const std::string> titles) const {
  std::unordered_map<std::string, std::string> today;
  for (const auto& [name, place] : places_) today[to_cell(titles_[place])] = name;
  std::vector<std::string> fields;
  for (const std::string& title : titles) {
    if (title == columns_.front().title) break;
    fields.push_back(today.contains(title) ? today[title] : from_cell(title));
  }
  return fields;
}

bool Table::has_good_row(const ResultFile& file) const {
  LineCursor rows(file, header_bytes_, this);
  for (; rows.is_whole(); rows.next()) {
    const auto cells = parse_table_row(rows.stored(), separator_);
    if (!cells || cells->size() < 2 || cells->end()[-2].empty()) return true;
  }
  return !could_be_torn(rows.stored());
}

void Table::open(ResultFile& file, bool may_rewrite) {
  const std::string wanted = header();
  std::string start(std::min<uint64_t>(file.old_size(), wanted.size()), '\0');
  file.read_old(0, start);
  const auto start_again = [&] {
    if (file.old_size() > 0) file.clear();
    header_bytes_ = 0;
    file.replace(0, wanted);
  };
  if (start != wanted && file.old_size() == start.size() && wanted.starts_with(start.c_str()))
    return start_again();

  const auto refuse = [&](std::string_view why) {
    fail(
        "cannot resume {}: {}.\nNothing was changed. Choose another `output`, or start again with "
        "`overwrite`.",
        file.name(), why);
  };
  const bool starts_well = start.starts_with(fmt::format("{}id{}", byte_order_mark, separator_));
  const std::string old(starts_well ? LineCursor(file, 0, this).stored() : "");
  if (!old.ends_with(fmt::format("{0}error{0}\"check\"\n", separator_)))
    refuse("it is no table of results, or another program has saved it since");
  header_bytes_ = old.size();
  if (old != wanted && !has_good_row(file)) return start_again();

  // Rows that were added or mended since may have other fields.
  const auto titles = parse_table_row(without_bom(old), separator_).value_or(std::vector<std::string>());
  Table former = *this;
  if (old != wanted && !workload_.keep()) former.lay_out(fields_under(titles));
  if (old != former.header()) {
    refuse(printable(fmt::format("it has the columns {}, but this command writes {}", fmt::join(titles, ","),
                                 fmt::join(titles_, ","))));
  }
  if (old == wanted || !may_rewrite) {
    places_ = former.places_;
    titles_ = former.titles_;
    return file.keep(old);
  }
  former_ = std::make_shared<Table>(std::move(former));
  file.replace_all_or_none();
  file.replace(old.size(), wanted);
}

void Table::check_fits(const Record& record) const {
  if (workload_.identify(record).size() > 1) fail("an OpenAI batch line needs JSON Lines as its `output`");
  if (workload_.keep() || !record.row.error.empty()) return;
  for (const auto& [name, value] : record.row.fields.items()) {
    if (places_.contains(name) || value.is_null()) continue;
    fail("the table has no column for the field {}. Give the rows as a file, without `limit`.",
         excerpt(name));
  }
}

std::vector<std::string> Table::own_cells(const Record& record) const {
  std::vector<std::string> cells(places_.size());
  for (const auto& [name, value] : record.row.fields.items()) {
    if (const auto place = places_.find(name); place != places_.end()) cells[place->second] = to_cell(value);
  }
  cells.front() = to_cell(record.id);
  return cells;
}

std::string Table::row(const Record& record, const std::string& check, const Json& result) const {
  std::vector<std::string> cells = own_cells(record);
  for (const Column& column : columns_) cells.push_back(to_cell(column.value(result)));
  cells.push_back(to_cell(result.value("error", Json())));
  cells.push_back(check + notes_of(result));
  return table_row(cells, separator_);
}

std::string Table::updated(const Record& record, std::string stored) const {
  if (!former_) return stored;
  const auto old = parse_table_row(stored, separator_).value_or(std::vector<std::string>());
  std::vector<std::string> cells = own_cells(record);
  std::ranges::copy(std::span(old).subspan(former_->places_.size()), std::back_inserter(cells));
  return table_row(cells, separator_);
}

std::string Table::as_line(std::string_view stored) const try {
  if (former_) return former_->as_line(stored);
  const auto cells = parse_table_row(stored, separator_);
  if (!cells || cells->size() != titles_.size() || table_row(*cells, separator_) != stored) return "";
  const std::string& check = cells->back();
  Json line{{"id", cells->front()}, {"check", check.substr(0, check.find(' '))}};
  if (const std::string& error = cells->end()[-2]; !error.empty()) line["error"] = error;
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!line.contains("error") || columns_[i].member == "sample")
      read_cell(columns_[i], (*cells)[places_.size() + i], line);
  }
  read_notes(check, line);
  return dump_json(line) + '\n';
} catch (const Error&) {
  return "";
}

// A stray quote also leaves a row without an end, but then the quotes of the later rows do not pair up.
bool Table::could_be_torn(std::string_view stored) const {
  if (former_) return former_->could_be_torn(stored);
  const auto cells = parse_table_row(stored.substr(0, stored.find_last_not_of('\0') + 1), separator_);
  return cells && cells->size() <= titles_.size();
}

}  // namespace attn_run::batch
