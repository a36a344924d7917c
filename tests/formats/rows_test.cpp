#include "attn_run/formats/rows.h"

#include <unistd.h>

#include <array>

#include "attn_run/base/error.h"
#include "support/catch.h"
#include "support/files.h"

namespace attn_run {
namespace {

using Lines = std::vector<std::string>;

const RowOptions request_columns = {.needed = {{"prompt"}, {"messages"}}, .known = {"id", "max_tokens"}};

std::string describe(const InputRow& row) {
  return row.error.empty() ? row.fields.dump() : fmt::format("line {}: {}", row.line, row.error);
}

std::vector<InputRow> rows_of(std::string_view name, std::string_view content) {
  const test::TempFolder folder;
  RowReader reader(folder.write(name, content), request_columns);
  std::vector<InputRow> rows;
  while (std::optional<InputRow> row = reader.read()) rows.push_back(std::move(*row));
  return rows;
}

Lines read(std::string_view name, std::string_view content) {
  Lines lines;
  for (const InputRow& row : rows_of(name, content)) lines.push_back(describe(row));
  return lines;
}

// A reader on a pipe that the test writes to.
class Pipe {
 public:
  explicit Pipe(RowFormat format) {
    REQUIRE(pipe(ends_.data()) == 0);
    RowOptions options = request_columns;
    options.format = format;
    reader.emplace(fmt::format("/dev/fd/{}", ends_[0]), options);
    ::close(ends_[0]);
  }
  void write(std::string_view bytes) { REQUIRE(::write(ends_[1], bytes.data(), bytes.size()) > 0); }
  void close() { ::close(ends_[1]); }

  std::optional<RowReader> reader;

 private:
  std::array<int, 2> ends_;
};

const Lines two_rows = {R"({"id":"1","prompt":"a, \"b\"; ]}"})", R"({"id":"2","prompt":" é\nd"})"};

struct Sample {
  std::string name;
  RowFormat format;
  std::string content;
};

std::vector<Sample> spellings_of_two_rows() {
  const std::string& first = two_rows[0];
  const std::string& second = two_rows[1];
  const auto indented = [](const std::string& row) { return Json::parse(row).dump(2); };
  return {
      {"a.jsonl", RowFormat::jsonl, first + "\n" + second + "\n"},
      {"a.JSONL", RowFormat::jsonl, "\xEF\xBB\xBF\r\n" + first + "\r\n \r\n" + second},
      {"a.json", RowFormat::json, first + "\n" + second},
      {"a.json", RowFormat::json, "[" + first + "," + second + "]"},
      {"a.jsonl", RowFormat::jsonl, indented("[" + first + "," + second + "]") + "\n\n"},
      {"a.jsonl", RowFormat::jsonl, indented(first) + "\n\n" + indented(second)},
      {"a.csv", RowFormat::csv, "id,prompt\n1,\"a, \"\"b\"\"; ]}\"\n2,\" é\nd\"\n"},
      {"a.CSV", RowFormat::csv,
       "\xEF\xBB\xBFTickets, by \"day\";;\r\n;;\r\n ID ;PROMPT;\r\n1;\"a, \"\"b\"\"; ]}\";\r\n;;\r\n\r\n2;\" "
       "é\r\nd\";"},
      {"a.csv", RowFormat::csv, "sep=|\rid|prompt\r1|a, \"b\"; ]}\r2|\" é\rd\" \r"},
      {"a.csv", RowFormat::csv, "```csv\nid, prompt\n1, \"a, \"\"b\"\"; ]}\"\n2, \" é\nd\"\n```\n"},
      {"a.tsv", RowFormat::csv, "id\tprompt\t\t\n1\ta, \"b\"; ]}\t\t\n2\t\" é\nd\"\n"},
  };
}

TEST_CASE("every way of saving the same rows reads the same") {
  for (const Sample& sample : spellings_of_two_rows()) {
    INFO(sample.content);
    CHECK(read(sample.name, sample.content) == two_rows);
  }
}

TEST_CASE("rows that arrive a byte at a time read the same") {
  for (const Sample& sample : spellings_of_two_rows()) {
    INFO(sample.content);
    Pipe pipe(sample.format);
    Lines lines;
    for (const char byte : sample.content) {
      pipe.write({&byte, 1});
      while (const auto row = pipe.reader->next()) lines.push_back(describe(*row));
    }
    pipe.close();
    while (const auto row = pipe.reader->read()) lines.push_back(describe(*row));
    CHECK(lines == two_rows);
  }
}

TEST_CASE("a line on a pipe is seen at once, and half a line is not waited for") {
  Pipe pipe(RowFormat::text);
  CHECK(!pipe.reader->next());
  pipe.write("a\nb");
  CHECK(describe(pipe.reader->next().value()) == R"({"prompt":"a"})");
  CHECK(!pipe.reader->next());
  CHECK(!pipe.reader->ended());
  CHECK(!pipe.reader->fraction_read());
  pipe.close();
  CHECK(describe(pipe.reader->next().value()) == R"({"prompt":"b"})");
  CHECK(pipe.reader->ended());
}

TEST_CASE("requests are numbered without the empty rows, and lines with them") {
  const auto rows = rows_of("a.csv", "Title\n\nprompt,id\n\"a\nb\",1\n,\nc,2\n");
  REQUIRE(rows.size() == 2);
  CHECK((rows[0].number == 1 && rows[0].line == 4));
  CHECK((rows[1].number == 2 && rows[1].line == 7));
}

TEST_CASE("a broken row names its cause, and the next row is still read") {
  const auto [name, content, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"a.jsonl", "{\"prompt\": \n{\"prompt\":\"b\"}", "line 1: not valid JSON"},
      {"a.jsonl", "{\n{\"prompt\":\"b\"}", "line 1: not valid JSON"},
      {"a.jsonl", "[1,2]\n{\"prompt\":\"b\"}", "found [1,2], but a row must be a JSON object"},
      {"a.jsonl", "id,prompt\n{\"prompt\":\"b\"}", "`input_format`"},
      {"a.json", "[\n7,{\"prompt\":\"b\"}]", "line 2: found 7"},
      {"a.json", "[{\"prompt\":x},{\"prompt\":\"b\"}]", "not valid JSON"},
      {"a.tsv", "prompt\t\n\"a \\\"b\\\" c\"\nb", "qmethod"},
      {"a.csv", "prompt,\nx,y\nb", "line 2: the row has 2 cells, but the header names 1"},
      {"a.csv", "prompt,\n\"x\" y\nb", "text follows a cell's closing quote"},
  }));
  INFO(content);
  const auto rows = rows_of(name, content);
  REQUIRE(rows.size() == 2);
  CHECK_THAT(describe(rows[0]), mentions(cause));
  CHECK(describe(rows[1]) == R"({"prompt":"b"})");
}

TEST_CASE("a broken row's hash follows its bytes, not its line ending") {
  CHECK(rows_of("a.jsonl", "{x\r\n")[0].hash == rows_of("a.jsonl", "\n{x")[0].hash);
  CHECK(rows_of("a.jsonl", "{x\n")[0].hash != rows_of("a.jsonl", "{y\n")[0].hash);
}

TEST_CASE("a row over the limit fails alone") {
  const std::string half(max_row_bytes / 2, 'x');
  const Lines lines = read("a.csv", "prompt\n\"" + half + "\n" + half + "\nx\"\nb\n");
  CHECK(lines == Lines{"line 2: the row is larger than the limit of 64 MiB", R"({"prompt":"b"})"});
  CHECK(read("a.jsonl", R"({"prompt":")" + half + half + "\"}\n" + R"({"prompt":"b"})") ==
        Lines{"line 1: the row is larger than the limit of 64 MiB", R"({"prompt":"b"})"});
}

TEST_CASE("what spoils the whole file is refused with its cause") {
  CHECK_THROWS_WITH(read("a.csv", std::string("\xFF\xFEp\0", 4)), mentions("a.csv: the text is UTF-16"));
  CHECK_THROWS_WITH(read("a.xlsx", "PK\x03\x04..."), mentions("Save the sheet as CSV"));
  CHECK_THROWS_WITH(read("a.csv", "Title\nid;text\n1;a\n"),
                    mentions(R"(prompt, or messages; the likeliest row has ["id","text"])"));
  CHECK_THROWS_WITH(read("a.csv", "id,prompt\n1,a\n2,\"b\n3,c\n"), mentions("line 3: a quote opens"));
  CHECK_THROWS_WITH(read("a.csv", "id,prompt\n1,\"a\n2,\"b\"\n"), mentions("line 2: a quote opens"));
  CHECK_THROWS_WITH(read("a.csv", "Prompt,PROMPT\na,b\n"), mentions("columns 1 and 2 are both named"));
  CHECK_THROWS_WITH(read("a.json", "[{},\n{\"a\":"), mentions("line 2: this row never ends"));
  CHECK_THROWS_WITH(read("a.json", "[{}]\n[{}]"), mentions("line 2: text follows the end"));
}

TEST_CASE("the rows before a fatal error are given first") {
  const test::TempFolder folder;
  RowReader reader(folder.write("a.json", "[{}] x"), {});
  CHECK(reader.next());
  CHECK(!reader.ended());
  CHECK_THROWS_AS(reader.next(), Error);
}

TEST_CASE("a table loses no cell to odd columns") {
  CHECK(read("a.csv", ",Max Tokens,note,note,prompt\n0,5,a,b,c\n") ==
        Lines{R"({"column_1":"0","max_tokens":"5","note":"a","note_4":"b","prompt":"c"})"});
  CHECK(read("a.csv", "prompt\nHi, you; there\n\"Yes,\" she said\n") ==
        Lines{R"({"prompt":"Hi, you; there"})", R"({"prompt":"\"Yes,\" she said"})"});
  CHECK(read("a.csv", "id,prompt,note\n1,a\n2\n") ==
        Lines{R"({"id":"1","prompt":"a","note":""})", R"({"id":"2","note":""})"});
}

TEST_CASE("an empty input has no rows") {
  for (const char* name : {"a.jsonl", "a.json", "a.csv", "a.txt"}) CHECK(read(name, "\r\n").empty());
  CHECK(read("a.json", "[ ]").empty());
}

TEST_CASE("the fraction read follows the rows given") {
  const test::TempFolder folder;
  RowReader reader(folder.write("a.txt", "aaa\nbbb\nccc\nddd\n"), {});
  for (const double expected : {0.25, 0.5, 0.75, 1.0}) {
    reader.next();
    CHECK(reader.fraction_read() == expected);
  }
}

}  // namespace
}  // namespace attn_run
