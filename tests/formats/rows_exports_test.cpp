// Files as other programs write them, and files that change while they are read.
#include <fstream>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/formats/rows.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/gzip.h"

namespace attn_run {
namespace {

using Texts = std::vector<std::string>;

RowOptions text_column(std::optional<std::string> encoding = {}) {
  return {.encoding = std::move(encoding), .needed = {{"text"}}, .text_field = "text"};
}

Texts rest_of(RowReader& reader) {
  Texts rows;
  while (const std::optional<InputRow> row = reader.read())
    rows.push_back(row->error.empty() ? dump_json(row->fields) : row->error);
  return rows;
}

Texts exported(std::string_view name, std::string_view content, const RowOptions& options = text_column()) {
  const test::TempFolder folder;
  RowReader reader(folder.write(name, content), options);
  return rest_of(reader);
}

TEST_CASE("a cell of data never becomes the header") {
  const auto [content, header] = GENERATE(table<std::string, std::string>({
      {"id,type,body\n1,image,a\n2,link,b\n3,text,c\n4,link,d\n", R"(["id","type","body"])"},
      {"Export,,\n,type,body\n0,Text,\n1,link,b\n", R"(["","type","body"])"},
      {",kind\n0,text\n1,link\n", R"(["","kind"])"},
      {"id;body\n1;plain,text,please\n2;b\n", R"(["id","body"])"},
      {"id\tbody\n1\t\"a\ntext\nb\"\n", R"(["id","body"])"},
      {"kind\nimage\ntext\nlink\n", R"(["kind"])"},
      {"kind\n\ntext\nlink\n", R"(["kind"])"},
      {"id,ticket type\r\r\nt1,text\r\r\n", R"(["id","ticket type"])"},
      {"# id,type\nt1,text\n", R"(["# id","type"])"},
      {"id, type\nt1,text\n", R"(["id"," type"])"},
      {"id,type,body\nt1,text,Hello, world\nt2,link,b\n", R"(["id","type","body"])"},
      {"id,type,body,\n1,text,a,see above\n2,link,b,\n", R"(["id","type","body",""])"},
  }));
  INFO(content);
  CHECK_THROWS_WITH(exported("a.csv", content), mentions("no column text") && mentions(header));
}

TEST_CASE("titles narrower than the header, and a repeated header, are no rows") {
  CHECK(exported("a.csv", "Tickets,,\nMade,today,\n\nid,type,text\n1,a,b\n\uFEFFid,type,text\n2,c,d\n") ==
        Texts{R"({"id":"1","type":"a","text":"b"})", R"({"id":"2","type":"c","text":"d"})"});
}

TEST_CASE("a caption that an empty row parts from the header is a title, however wide") {
  const std::string title = GENERATE("Tickets, March, 2024\n\n", "Report,\nExported:,2024-03-01\n,\n");
  CHECK(exported("a.csv", title + "id,text\n1,a\n") == Texts{R"({"id":"1","text":"a"})"});
}

TEST_CASE("a table of one column may have a caption, a comment or a fence above it") {
  const std::string title =
      GENERATE("Support tickets\n\n", "My report\n\"\"\n", "# Made: today\n", "```csv\n");
  CHECK(exported("a.csv", title + "text\na\n") == Texts{R"({"text":"a"})"});
}

TEST_CASE("of the columns needed, an error names those that the table lacks") {
  CHECK_THROWS_WITH(exported("a.csv", "Text,customer\na,b\n", {.needed = {{"text", "custmer"}}}),
                    mentions("no column custmer;"));
}

TEST_CASE("labels over groups of columns are a title") {
  CHECK(exported("a.csv", "Who,,,What\nid,a,b,text\n1,2,3,4\n") ==
        Texts{R"({"id":"1","a":"2","b":"3","text":"4"})"});
}

TEST_CASE("a table typed with spaces does not lose the space that starts a cell") {
  const Texts rows = exported("a.csv", "id, text\n1, plain\n22, \" a,  b\"\n33,  cold\n");
  REQUIRE(rows.size() == 3);
  CHECK(rows[0] == R"({"id":"1","text":"plain"})");
  CHECK(rows[1] == R"({"id":"22","text":" a,  b"})");
  CHECK_THAT(rows[2], mentions("put it in quotes"));
  CHECK(exported("a.csv", "id,  text\n1,   lined up\n") == Texts{R"({"id":"1","text":"lined up"})"});
}

TEST_CASE("stray quotes in a TSV do not join rows") {
  CHECK_THROWS_WITH(exported("a.tsv", "id\ttext\n1\t\"Great phone\n2\tok\n\n3\tit is 5\"\n4\tb\n"),
                    mentions("line 2: a quote (\") opens a cell that ends on line 5"));
  CHECK_THROWS_WITH(exported("a.tsv", "id\ttext\tstars\n1\t\"Great\t5\n2\t5\"\t4\n"), mentions("a quote"));
  CHECK(exported("a.tsv", "id\ttext\tstars\n1\t\"a\nb\"\t5\n") ==
        Texts{R"({"id":"1","text":"a\nb","stars":"5"})"});
  CHECK(exported("a.csv", "id,text\n1,\"Hi\nThanks, Bo\"\n") ==
        Texts{R"({"id":"1","text":"Hi\nThanks, Bo"})"});
}

TEST_CASE("a table in one JSON object is refused with the way to save it") {
  const auto [name, content] = GENERATE(table<std::string, std::string>({
      {"a.json", R"({"id":{"0":"t1","1":"t2"},"text":{"0":"a","1":"b"}})"},
      {"a.jsonl", R"({"text":{"0":"a"}})"},
      {"a.json", "{\n  \"text\":{\n    \"t1\":\"a\",\n    \"t2\":\"b\"\n  }\n}\n"},
      {"a.json", R"({"0":{"text":"a"},"1":{"text":"b"}})"},
      {"a.json", R"({"columns":["text"],"index":[0,1],"data":[["a"],["b"]]})"},
      {"a.json", R"({"schema":{"fields":[{"name":"text"}]},"data":[{"text":"a"}]})"},
      {"a.json", R"({"id":[1,2],"text":["a","b"]})"},
  }));
  INFO(content);
  CHECK_THROWS_WITH(exported(name, content), mentions(R"(orient="records")"));
}

TEST_CASE("rows that only look like columns are rows") {
  const std::string row = R"({"text":{"en":"a","fr":"b"}})";
  CHECK(exported("a.json", row + "\n" + row) == Texts{row, row});
  CHECK(exported("a.json", "[" + row + "]") == Texts{row});
  CHECK(exported("a.jsonl", row) == Texts{row});
  CHECK(exported("a.json", R"({"prompt_ids":[1,2]})") == Texts{R"({"prompt_ids":[1,2]})"});
}

TEST_CASE("an empty cell in a table of one column keeps its place") {
  CHECK(exported("a.csv", "text\na\n\"\"\n\nb\n") ==
        Texts{R"({"text":"a"})", R"({"text":""})", R"({"text":"b"})"});
}

TEST_CASE("a table in a .txt file is a table") {
  const Texts rows{R"({"id":"1","text":"a, b"})"};
  CHECK(exported("a.txt", "id\tText\r\n1\t\"a, b\"\r\n") == rows);
  CHECK(exported("a.txt", "Title\n\nid\ttext\n1\ta, b\n") == rows);
  CHECK(exported("a.txt", "id,text\n1,\"a, b\"\n") == rows);
  CHECK(exported("a.txt", "Text\r\n\"a, b\"\r\n") == Texts{R"({"text":"a, b"})"});
  CHECK_THROWS_WITH(exported("a.txt", "id\tbody\n1\ta\n"), mentions("no column text"));
}

TEST_CASE("prose in a .txt file stays prose") {
  CHECK(exported("a.txt", "Text, please\nb\tc\n") ==
        Texts{R"({"text":"Text, please"})", R"({"text":"b\tc"})"});
  CHECK(exported("a.txt", "\ta\n\tb\n") == Texts{R"({"text":"\ta"})", R"({"text":"\tb"})"});
  CHECK(exported("a.txt", "a\tb\nc\td\n", {.format = RowFormat::text}) ==
        Texts{R"({"prompt":"a\tb"})", R"({"prompt":"c\td"})"});
}

TEST_CASE("numbers that a double would round keep their digits") {
  const std::string row =
      R"({"id":123456789012345678901234567890,"a":[-9223372036854775809,100000000000000000000,{"é\n":1e-999}],)"
      R"("b":3.14159265358979323846,"c":9007199254740993.0,"d":null})";
  CHECK(exported("a.jsonl", row) == Texts{row});
  CHECK(with_rounded_numbers(parse_exact_json("[0.50000000000000000001]")) == Json::array({0.5}));
}

TEST_CASE("other numbers are written as the JSON library writes them, so stored hashes hold") {
  const std::string row =
      "[19.90,1e3,0.10000000000000001,0.30000000000000004,5e-324,0.0,-0.0,18446744073709551615]";
  CHECK(dump_json(parse_exact_json(row)) == Json::parse(row).dump());
}

TEST_CASE("Python's spellings are named") {
  CHECK_THAT(exported("a.jsonl", R"({"text":"a","x":NaN})")[0], mentions("no NaN") && mentions("null"));
  CHECK_THAT(exported("a.json", R"([{"x":[-Infinity]}])")[0], mentions("no Infinity"));
  CHECK_THAT(exported("a.jsonl", R"({"x": nan})")[0], mentions("no nan"));
  CHECK_THAT(exported("a.jsonl", "{'text': 'a'}")[0], mentions("json.dumps"));
  CHECK_THAT(exported("a.jsonl", R"({"x": None})")[0], mentions("json.dumps"));
}

std::string many_lines(std::string_view line, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += line;
  return text;
}

TEST_CASE("a file that is not UTF-8 is refused before its first row") {
  const test::TempFolder folder;
  const auto file =
      folder.write("a.txt", many_lines("€€€€€€\n", 10'000) + GENERATE("caf\xE9 noir\n", "caf\xE9"));
  CHECK_THROWS_WITH(RowReader(file, {}), mentions("line 10001") && mentions("`encoding`"));
}

TEST_CASE("a named encoding is converted") {
  CHECK(exported("a.csv", "text\n\x93\xE9\x80\x94\n", text_column("windows-1252")) ==
        Texts{R"({"text":"“é€”"})"});
  CHECK(exported("a.txt", std::string("\xFF\xFE\xE9\0\r\0\n\0", 8), text_column("utf-16")) ==
        Texts{R"({"text":"é"})"});
  // Characters of two bytes lie across the blocks that are read, and this one ends in a backslash's byte.
  CHECK(exported("a.txt", many_lines("\x95\x5C\n", 30'000), text_column("cp932")) ==
        Texts(30'000, R"({"text":"表"})"));
  CHECK_THROWS_WITH(exported("a.txt", "a\n\x81", text_column("cp1252")),
                    mentions("line 2: the text is not cp1252"));
  CHECK_THROWS_WITH(exported("a.txt", "\uFEFFé", text_column("cp1252")), mentions("Leave out `encoding`"));
  CHECK_THROWS_WITH(check_encoding("klingon"), mentions("iconv -l"));
}

TEST_CASE("where UTF-8 is named, a row that is not fails alone") {
  const Texts rows = exported("a.txt", "caf\xE9\nb", text_column("UTF-8"));
  REQUIRE(rows.size() == 2);
  CHECK_THAT(rows[0], mentions("byte 4 is 0xE9"));
  CHECK(rows[1] == R"({"text":"b"})");
}

TEST_CASE("a .gz file is read as the file inside it") {
  const std::string packed = test::gzipped("text\n" + many_lines("caf\xE9 au lait\n", 20'000));
  const RowOptions latin = text_column("latin1");
  CHECK(exported("a.CSV.GZ", packed + test::gzipped("caf\xE9 au lait"), latin) ==
        Texts(20'001, R"({"text":"café au lait"})"));
  CHECK_THROWS_WITH(exported("a.csv.gz", packed), mentions("`encoding`"));
  CHECK_THROWS_WITH(exported("a.csv.gz", packed.substr(0, packed.size() - 1), latin), mentions("cut short"));
  CHECK_THROWS_WITH(exported("a.csv.gz", "text\na\n"), mentions("not gzip data"));
}

// A file of 2,500 lines of 1 kB, of which one has been read.
struct BegunFile {
  BegunFile() { REQUIRE(reader.read()); }

  void write(std::string_view text, std::ios::openmode mode) const { std::ofstream(path, mode) << text; }

  const std::string line = std::string(999, 'a') + '\n';
  const std::string content = many_lines(line, 2500);
  const test::TempFolder folder;
  const std::filesystem::path path = folder.write("a.txt", content);
  RowReader reader{path, {}};
};

TEST_CASE("no row is made of a file that was rewritten") {
  BegunFile file;
  const std::string other = std::string(999, 'b') + '\n';
  SECTION("to the same size") { file.write(many_lines(other, 2500), std::ios::trunc); }
  SECTION("larger") { file.write(many_lines(other, 3000), std::ios::trunc); }
  SECTION("in its last line") { file.write(many_lines(file.line, 2499) + other, std::ios::trunc); }
  SECTION("in a line that was read") { file.write(other + many_lines(file.line, 2500), std::ios::trunc); }
  SECTION("shorter") { std::filesystem::resize_file(file.path, 2'000'000); }
  SECTION("by a new file in its place") { std::filesystem::rename(file.folder.write("b", other), file.path); }
  size_t changed_rows = 0;
  const auto read_on = [&] {
    while (const auto row = file.reader.read())
      changed_rows += row->fields["prompt"] != std::string(999, 'a');
  };
  CHECK_THROWS_WITH(read_on(), mentions("a.txt has changed during the run"));
  CHECK(changed_rows == 0);
}

TEST_CASE("a file may grow, move or be saved again while it is read") {
  BegunFile file;
  size_t rows = 2499;
  SECTION("grow") {
    file.write(file.content, std::ios::app);
    rows += 2500;
  }
  SECTION("move") { std::filesystem::rename(file.path, file.folder / "b"); }
  SECTION("be saved") { file.write(file.content, std::ios::trunc); }
  CHECK(rest_of(file.reader).size() == rows);
}

TEST_CASE("a row that is added later must be UTF-8 too") {
  BegunFile file;
  file.write("caf\xE9\n", std::ios::app);
  CHECK_THAT(rest_of(file.reader).back(), mentions("`encoding`"));
}

TEST_CASE("a change after the last row is still found") {
  BegunFile file;
  rest_of(file.reader);
  file.write("more\n", std::ios::app);
  CHECK_NOTHROW(file.reader.check_unchanged());
  file.write("other\n", std::ios::trunc);
  CHECK_THROWS_WITH(file.reader.check_unchanged(), mentions("has changed"));
}

}  // namespace
}  // namespace attn_run
