// Files of requests, read a row at a time in constant memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run {

inline constexpr size_t max_row_bytes = size_t{64} << 20;

// `json` and `jsonl` read alike: objects, one after another or in an array. `csv` covers TSV too.
enum class RowFormat { jsonl, json, csv, text };

struct RowOptions {
  // Left out: by the file's extension, in any case and before any .gz, and else JSON Lines. A .txt may then
  // turn out to be a table.
  std::optional<RowFormat> format = {};

  // A name that iconv knows. Left out: UTF-8, and a file that is not is refused before its first row. If
  // UTF-8 is named, or the input is a pipe, a row that is not fails alone.
  std::optional<std::string> encoding = {};

  // A table's header is its first row with all the columns of any one of these sets, such as
  // {{"prompt"}, {"messages"}} or {{"clean", "corrupt"}}. With no set, it is the first row.
  std::vector<std::vector<std::string>> needed = {};

  // Further names. A column that matches one of these or a needed one, but for its case and the spaces
  // around it, takes the spelling given here.
  std::vector<std::string> known = {};

  // The field that holds a line of plain text.
  std::string text_field = "prompt";
};

struct InputRow {
  uint64_t number = 0;  // from 1; empty rows do not count
  uint64_t line = 0;    // where it starts, from 1
  Json fields;          // an object, unless the row is broken; cells are strings; see exact_json.h
  std::string error;    // why it is broken, without its line number; else empty
  uint64_t hash = 0;    // of a broken row's bytes
};

// An Error unless iconv knows the name.
void check_encoding(const std::string& name);

// Reads a file, a pipe or, for "-", stdin. What spoils the whole input is an Error that leads with its name.
// A file may grow meanwhile. Any other change is such an Error, and no row is made of changed bytes.
class RowReader {
 public:
  RowReader(const std::filesystem::path& path, RowOptions options);
  ~RowReader();

  // Never waits. Without a row, either the input has ended() or the next row has not all arrived.
  std::optional<InputRow> next();
  bool ended() const;

  // Sleeps until next() may have more. A signal ends it early, and so does a tenth of a second, for a
  // signal that came just before the call or went to another thread.
  void wait();

  // The next row, however long it takes, or nothing at the end.
  std::optional<InputRow> read();

  // An Error if the file has changed, other than by growing. For the end of work that outlasts the reading.
  void check_unchanged();

  // Settled once there is a row.
  RowFormat format() const;

  // The share of a regular file's bytes that the rows given so far took up. Nothing for a pipe.
  std::optional<double> fraction_read() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Calls take(fields) for each row. A bad row, or none, is an Error, and any Error leads with its place.
void for_each_row(const std::filesystem::path& path, RowOptions options,
                  const std::function<void(const Json&)>& take);

}  // namespace attn_run
