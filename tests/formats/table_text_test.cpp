#include "attn_run/formats/table_text.h"

#include "support/catch.h"

using namespace attn_run;

TEST_CASE("a cell that a spreadsheet would run gets an apostrophe") {
  const std::string text =
      GENERATE(as<std::string>(), "=1+1", "+1+1", "-1-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "-A1", "--1",
               "-1e1+1", "+cmd|' /C calc'!A0", "-inf", "+44 20 7946 0000");
  CHECK(to_cell(text) == "'" + text);
  CHECK(from_cell("'" + text) == text);
}

TEST_CASE("numbers and ordinary text stay as they are in a cell") {
  const std::string text = GENERATE(as<std::string>(), "-5", "+5", "-0.25", "-1e-07", "-1,200.50", "-3%", "-",
                                    "", "a=1", "'quoted'", "Größe");
  CHECK(to_cell(text) == text);
  CHECK(from_cell(text) == text);
}

TEST_CASE("values that are no text are written as JSON, and null as nothing") {
  CHECK(to_cell(-2.5) == "-2.5");
  CHECK(to_cell(true) == "true");
  CHECK(to_cell(nullptr).empty());
  CHECK(to_cell(Json{1, "a"}) == R"([1,"a"])");
}

TEST_CASE("a table's row is quoted as RFC 4180 says, and reads back") {
  const std::vector<std::string> cells{"plain", "a,b",  "say \"hi\"", "two\r\nlines",
                                       " edge", "a;=1", "",           "end"};
  const std::string row = "plain,\"a,b\",\"say \"\"hi\"\"\",\"two\r\nlines\",\" edge\",\"a;=1\",,\"end\"\n";
  CHECK(table_row(cells, ',') == row);
  CHECK(parse_table_row(row, ',') == cells);
  CHECK(parse_table_row(table_row(cells, '\t'), '\t') == cells);
  CHECK_FALSE(parse_table_row("\"a\"b,c\n", ','));
}

TEST_CASE("digits that a spreadsheet would round or trim are quoted") {
  const std::vector<std::string> cells{"0", "007", "123456789012345", "1234567890123456", ""};
  CHECK(table_row(cells, ',') == "0,\"007\",123456789012345,\"1234567890123456\",\"\"\n");
}
