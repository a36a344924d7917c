#include <chrono>

#include "toy_model.h"

namespace attn_run::test {
namespace {

Texts in_quotes(Texts texts) {
  for (std::string& text : texts) text = '"' + text + '"';
  return texts;
}

TEST_CASE_METHOD(Model, "bounds on a number are exact, even once it is rounded to a double") {
  check(R"({"type":"number","minimum":0,"maximum":1})", {"0", "1", "1.0", "0.85", "0.000001", "1e-05"},
        {"1.01", "-0.1", "2", "85e-2", "1e1", "0.5e+1", "0."});
  check(R"({"exclusiveMinimum":0,"exclusiveMaximum":1})", {"0.000000000000000001", "0.9999999999999999"},
        {"0", "0.0", "1", "0.99999999999999999"});
  check(R"({"minimum":-2.5,"maximum":-0.1})", {"-2.5", "-0.1", "-1"}, {"-2.51", "-0.09", "0", "-1e-5"});
  check(R"({"minimum":0})", {"6.02e23", "1e-7"}, {"-1"});
  check(R"({"type":"integer","minimum":1,"exclusiveMinimum":true,"exclusiveMaximum":4})", {"2", "3"},
        {"1", "4"});
  CHECK(bytes_after(R"({"minimum":250,"maximum":3000.5})", "3000.") == "012345");
}

TEST_CASE_METHOD(Model, "multipleOf is in decimal arithmetic") {
  for (int cents = -30; cents <= 230; ++cents) {
    const std::string text =
        fmt::format("{}{}.{:02}", cents < 0 ? "-" : "", std::abs(cents) / 100, std::abs(cents) % 100);
    INFO(text);
    REQUIRE(can_write(R"({"multipleOf":0.07,"minimum":-0.2,"exclusiveMaximum":2.1})", text) ==
            (cents % 7 == 0 && cents >= -20 && cents < 210));
  }
  check(R"({"type":"integer","allOf":[{"multipleOf":1.5},{"multipleOf":4}]})", {"0", "12", "-24"},
        {"6", "8", "12.0"});
  check(R"({"enum":[0.3,0.35,7],"multipleOf":0.1})", {"0.3", "7"}, {"0.35"});
}

TEST_CASE_METHOD(Model, "a date is in the calendar") {
  for (const int year : {1900, 2000, 2023, 2024}) {
    for (unsigned month = 0; month <= 13; ++month) {
      for (const unsigned day : {0u, 1u, 28u, 29u, 30u, 31u, 32u}) {
        const std::string text = fmt::format("\"{}-{:02}-{:02}\"", year, month, day);
        INFO(text);
        REQUIRE(can_write(R"({"format":"date"})", text) ==
                (std::chrono::year(year) / static_cast<int>(month) / static_cast<int>(day)).ok());
      }
    }
  }
}

TEST_CASE_METHOD(Model, "formats take their usual values") {
  const auto check_format = [&](std::string_view name, const Texts& valid, const Texts& invalid) {
    check(fmt::format(R"({{"format":"{}"}})", name), in_quotes(valid), in_quotes(invalid));
  };
  check_format("date-time", {"2024-02-29T23:59:59Z", "0001-01-01T00:00:00.123+05:30"},
               {"2024-01-01T24:00:00Z", "2024-01-01T10:00:00", "0000-01-01T00:00:00Z"});
  check_format("datetime", {"2024-02-29T23:59:59Z"}, {"soon"});
  check_format("duration", {"P3DT4H", "PT90M", "P2W"}, {"P", "PT", "P1DT", "P1H"});
  check_format("email", {"a.b+c@mail.example.org"}, {"a@b", "a..b@c.org", "a@-b.org", "a@b.invalid"});
  check_format("hostname", {"localhost", "a-1.example"}, {"a..b", "a-", std::string(64, 'a')});
  check_format("ipv4", {"0.0.0.0", "192.168.1.255"}, {"1.2.3.256", "01.2.3.4", "1.2.3"});
  check_format("ipv6", {"::", "2001:db8::1", "1:2:3:4:5:6:7:8"},
               {"1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8"});
  check_format("uri", {"https://example.com:8080/a%20b?q=1#top", "urn:isbn:123", "file:///tmp/a"},
               {"www.example.com", "http://", "http://a.b:65536", "http://a.b/c d", "http://1.2.3.999"});
  check_format("uuid", {"123e4567-e89b-12d3-a456-426614174000"}, {"123e4567e89b12d3a456426614174000"});
  check_format("uuid4", {"123e4567-e89b-42d3-a456-426614174000"}, {"123e4567-e89b-12d3-a456-426614174000"});
}

TEST_CASE_METHOD(Model, "a pattern is about characters, and meets the lengths") {
  check(R"({"pattern":"b"})", in_quotes({"b", "abc", "é\\nb"}), in_quotes({"", "ac"}));
  check(R"({"pattern":"^[\"\\\\\\n\\u0001é😀]{2}$"})", in_quotes({R"(\"\\)", R"(\n\u0001)", "é😀"}),
        in_quotes({R"(\t\n)", "éè", "é", "\n\n"}));
  const std::string triples = R"({"pattern":"^(abc)*$","minLength":4,"maxLength":8})";
  CHECK(bytes_after(triples, "\"abc") == "a");
  CHECK(bytes_after(triples, "\"abcabc") == "\"");
  CHECK(bytes_after(R"({"pattern":"^[é歪]$"})", "\"") == "\xC3\xE6");
}

TEST_CASE_METHOD(Model, "oneOf keeps exactly one option true") {
  check(R"({"type":"integer","oneOf":[{"multipleOf":3},{"multipleOf":5}]})", {"3", "10"}, {"15", "0", "7"});
  check(R"({"oneOf":[{"type":"integer"},{"type":"number"}]})", {"1.5"}, {"1", "1.0"});
  check(R"({"type":"string","oneOf":[{"maxLength":2},{"pattern":"^a"},{"const":"b"}]})",
        in_quotes({"c", "abc"}), in_quotes({"a", "b", "ccc"}));
  check(R"({"properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]})",
        {R"({"a":1})", R"({"b":1})"}, {"{}", R"({"a":1,"b":1})"});
  check(R"({"oneOf":[{"type":"array","items":{"type":"string"}},{"type":"array","items":{"type":"null"}}]})",
        {R"([""])", "[null]"}, {"[]"});
  // Python takes an Arabic digit for \d, and JavaScript does not.
  check(R"({"type":"string","not":{"pattern":"^\\d$"}})", in_quotes({"a", "é"}),
        in_quotes({"3", "٣", "3\\n"}));
}

TEST_CASE_METHOD(Model, "a discriminated union writes its tag, even one that has a default") {
  check(R"({"discriminator":{"propertyName":"is"},"oneOf":[
      {"properties":{"is":{"const":"cat","default":"cat"},"lives":{"type":"integer"}},"required":["lives"]},
      {"properties":{"is":{"const":"dog","default":"dog"},"lives":{"const":1}}}]})",
        {R"({"is":"cat","lives":1})", R"({"is":"dog"})"}, {R"({"lives":9})", R"({"is":"dog","lives":9})"});
}

TEST_CASE_METHOD(Model, "pydantic's Decimal and HttpUrl get what pydantic takes") {
  const std::string options = R"("anyOf":[{"type":"number"},{"type":"string"}]})";
  check(R"({"title":"Price",)" + options, {"19.99", R"("19.99")"}, {R"("$19.99")", R"("")"});
  check("{" + options, {R"("$19.99")"}, {});
  check(R"({"title":"Price","anyOf":[{"type":"number","minimum":0},{"type":"string"}]})", {"1"}, {R"("-1")"});
  check(R"({"format":"uri","maxLength":2083})", in_quotes({"http://a.org"}), in_quotes({"ftp://a.org"}));
}

TEST_CASE_METHOD(Model, "conditions and dependencies hold") {
  check(
      R"({"properties":{"a":{"type":"boolean"},"b":{}},"required":["a","b"],"if":{"properties":{"a":{"const":true}}},
      "then":{"properties":{"b":{"const":1}}},"else":{"properties":{"b":{"const":2}}}})",
      {R"({"a":true,"b":1})", R"({"a":false,"b":2})"}, {R"({"a":true,"b":2})", R"({"a":false,"b":1})"});
  for (const char* keyword : {"dependencies", "dependentRequired"}) {
    check(fmt::format(R"({{"properties":{{"a":{{}},"b":{{}}}},"{}":{{"b":["a"]}}}})", keyword),
          {"{}", R"({"a":1})", R"({"a":1,"b":1})"}, {R"({"b":1})"});
  }
}

TEST_CASE_METHOD(Model, "tuples are read in each draft's spelling") {
  for (const char* schema :
       {R"({"prefixItems":[{"const":1},{"const":2}],"items":false,"minItems":1})",
        R"({"items":[{"const":1},{"const":2}],"additionalItems":false,"minItems":1})",
        R"({"allOf":[{"prefixItems":[{"const":1},{"const":2}]}],"unevaluatedItems":false,"minItems":1})"}) {
    check(schema, {"[1]", "[1,2]"}, {"[]", "[2]", "[1,2,3]"});
  }
  check(R"({"contains":{"const":1},"maxItems":2})", {"[1]", "[0,1]"}, {"[]", "[0,0]"});
}

TEST_CASE_METHOD(Model, "unique items differ as values") {
  check(R"({"uniqueItems":true})", {R"([1, 12, "1", true, [1], [1, 2], {"a": 1}, {"a": 1, "b": 2}])"},
        {"[1,1.0]", "[0,-0]", "[10,1e1]", R"(["a","\u0061"])", R"([{"a":1,"b":2},{"b":2,"a":1.0}])",
         "[[],[]]"});
  check(R"({"uniqueItems":true,"enum":[["a","b",{"c":1},{"c":2}]]})", {R"(["a","b",{"c":1},{"c":2}])"}, {});
  check(R"({"anyOf":[{"uniqueItems":true},{"maxItems":2}]})", {"[1,1]", "[1,2,3]"}, {"[1,1,2]"});
}

TEST_CASE_METHOD(Model, "an item or key that could only become a repeat is never begun") {
  const std::string colors = R"({"uniqueItems":true,"items":{"enum":["red","rose","blue"]}})";
  CHECK(bytes_after(colors, R"(["red","r)") == "o");
  CHECK(bytes_after(colors, R"(["red","rose",")") == "b");
  CHECK(bytes_after(colors, R"(["red","rose","blue")") == "]");
  CHECK(bytes_after(R"({"uniqueItems":true,"items":{"type":"integer","minimum":1,"maximum":10}})",
                    "[1,10,3,") == "2456789");
  CHECK(
      bytes_after(R"({"uniqueItems":true,"items":{"properties":{"a":{"type":"boolean"}},"required":["a"]}})",
                  R"([{"a":true},{"a":)") == "f");
  const std::string keys = R"({"properties":{"a":{}},"patternProperties":{"^[abc]$":{"const":0}}})";
  CHECK(bytes_after(keys, R"({"b":0,")") == "c");
  CHECK(bytes_after(keys, R"({"b":0,"c":0)") == "}");
}

TEST_CASE_METHOD(Model, "a property meets every pattern that its name matches") {
  check(R"({"properties":{"ab":{"maximum":6}},"patternProperties":{"^a":{"minimum":5},"b$":{"multipleOf":2}},
      "additionalProperties":{"type":"null"},"propertyNames":{"maxLength":3}})",
        {R"({"ab":6,"a":5,"b":2,"aab":8,"c":null})"},
        {R"({"ab":5})", R"({"ab":8})", R"({"aab":4})", R"({"aab":7})", R"({"c":1})", R"({"aaaa":5})"});
  check(R"({"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":{"const":0}})", {R"({"a":1,"b":0})"},
        {R"({"b":1})"});
  check(R"({"enum":[{"a":0},{"a":1}],"unevaluatedProperties":{"const":0}})", {R"({"a":0})"}, {R"({"a":1})"});
}

TEST_CASE_METHOD(Model, "counts of properties leave room for what must follow") {
  const std::string listed = R"("properties":{"a":{},"b":{},"c":{}},"required":["c"]})";
  CHECK(bytes_after(R"({"maxProperties":2,)" + listed, R"({"a":1,")") == "c");
  CHECK(bytes_after(R"({"minProperties":2,)" + listed, R"({")") == "ab");
  check(R"({"minProperties":1,"maxProperties":2})", {R"({"x":1})", R"({"x":1,"y":1})"},
        {"{}", R"({"x":1,"y":1,"z":1})"});
}

TEST_CASE_METHOD(Model, "nullable, ids and anchors are understood") {
  check(R"({"type":"integer","nullable":true})", {"null", "1"}, {"true"});
  check(R"({"$id":"https://example.com/a/root","prefixItems":[{"$ref":"#one"},{"$ref":"../b/two"}],"$defs":{
      "n":{"$anchor":"one","const":1},"m":{"$id":"/b/two","$ref":"#/$defs/n","$defs":{"n":{"const":2}}}}})",
        {"[1,2]"}, {"[1,1]", "[2]"});
  check(R"({"$schema":"http://json-schema.org/draft-04/schema#","items":{"$ref":"#one"},
      "definitions":{"n":{"id":"#one","enum":[1]}}})",
        {"[1]"}, {"[2]"});
}

TEST_CASE_METHOD(Model, "white space may lead only where it is asked for") {
  const auto schema = compiler.compile(parse_json(R"({"const":{}})"));
  const auto leading = [&] { return SchemaMatcher(schema, SchemaMatcher::Lead::white_space); };
  for (const char* text : {"{}", " {}", "\n{}", "\n\n{}"}) CHECK(can_write(leading(), text));
  for (const char* text : {"  {}", "\n\n\n{}", "{ }"}) CHECK(!can_write(leading(), text));
  CHECK(!can_write(SchemaMatcher(schema), " {}"));
  SchemaMatcher matcher = leading();
  CHECK(matcher.accept('\n') == 1);
  CHECK(matcher.accept('{') == 0);
}

TEST_CASE_METHOD(Model, "a long enum is one shape") {
  Json values = Json::array();
  for (int index = 0; index < 3000; ++index) values.push_back(fmt::format("v{}", index * 7 % 3000));
  const Json schema = {{"enum", values}};
  CHECK(schema::build_grammar(schema).shapes.size() == 1);
  CHECK(bytes_after(schema.dump(), "\"v299") == "\"0123456789");
  CHECK(bytes_after(schema.dump(), "\"v300") == "\"");
}

}  // namespace
}  // namespace attn_run::test
