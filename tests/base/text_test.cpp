#include <nlohmann/json.hpp>
#include <random>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "attn_run/base/utf8.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace std::string_literals;

TEST_CASE("JSON keeps the order of its keys and the type of its numbers") {
  const std::string text =
      R"({"z":[1,-2,0.5,18446744073709551615,[],{}],"a":{"b":null,"":true},"text":"é\n\u0000"})";
  CHECK(parse_json(text).dump() == text);
  CHECK(parse_json(" 7\r\n").dump() == "7");
}

TEST_CASE("bad JSON is refused with the place and the cause") {
  CHECK_THROWS_WITH(parse_json("{\n\"a\": }"), mentions("not valid JSON: line 2, column 6"));
  CHECK_THROWS_WITH(parse_json("[1,]"), mentions("not valid JSON: column 4"));
  CHECK_THROWS_WITH(parse_json(R"([{"a":1,"b":2,"a":3}])"), R"(the key "a" appears twice)");
  for (const std::string& text : {""s, "{} {}"s, "1e999"s, "\"\xFF\""s, R"("\ud800")"s, "{}\0{}"s}) {
    CAPTURE(printable(text));
    CHECK_THROWS_AS(parse_json(text), Error);
  }
}

TEST_CASE("JSON may nest to the limit and no deeper") {
  CHECK(parse_json(std::string(256, '[') + std::string(256, ']')).is_array());
  CHECK_THROWS_WITH(parse_json(std::string(257, '[') + std::string(257, ']')), mentions("limit of 256"));
}

TEST_CASE("a JSON file may have a BOM, and its name leads an error") {
  const test::TempFolder folder;
  CHECK(read_json(folder.write("good.json", "\xEF\xBB\xBF{\r\n\"a\": 1\r\n}")).dump() == R"({"a":1})");
  CHECK_THROWS_WITH(read_json(folder.write("bad.json", "{")), mentions("bad.json: not valid JSON"));
}

TEST_CASE("an excerpt is short, and is cut between characters") {
  CHECK(excerpt(parse_json(R"({"a": [1, "\u001b"]})")) == R"({"a":[1,"\u001b"]})");
  CHECK(excerpt(std::string(58, 'x') + "éé") == "\"" + std::string(58, 'x') + "...");
}

TEST_CASE("UTF-8 is well-formed as Unicode defines it") {
  for (const std::string good : {"\x7F", "\xC2\x80", "\xE0\xA0\x80", "\xED\x9F\xBF", "\xEF\xBF\xBF",
                                 "\xF0\x90\x80\x80", "\xF4\x8F\xBF\xBF"}) {
    CHECK(valid_utf8_prefix(good) == good.size());
  }
  // Stray, overlong, a surrogate, past U+10FFFF, and unfinished.
  for (const std::string bad : {"\x80", "\xC0\x80", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF", "\xED\xA0\x80",
                                "\xF4\x90\x80\x80", "\xF5\x80\x80\x80", "\xE2\x82", "\xE2\x82x"}) {
    CHECK(valid_utf8_prefix("é" + bad) == 2);
  }
}

TEST_CASE("stray bytes and terminal controls are shown, not passed on") {
  CHECK(show_stray_bytes("é\xE2\x82!\n") == "é<0xE2><0x82>!\n");
  CHECK(printable("é\t\r\n\x1B[0m\x7F\xC2\x9B\xE2\x80\xAE\xFF\0"s) ==
        R"(é\t\r\n\u001b[0m\u007f\u009b\u202e<0xFF>\u0000)");

  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string bytes(random() % 20, ' ');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string shown = printable(bytes);
    REQUIRE(valid_utf8_prefix(shown) == shown.size());
    REQUIRE(std::ranges::none_of(shown, [](unsigned char byte) { return byte < ' '; }));
  }
}

TEST_CASE("counts and sizes are written for people") {
  CHECK(with_commas(999) == "999");
  CHECK(with_commas(1002003) == "1,002,003");
  CHECK(format_size(999) == "999 bytes");
  CHECK(format_size(999999) == "1.0 MB");
  CHECK(format_size(UINT64_MAX) == "18.4 EB");
}
