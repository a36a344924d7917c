#include "attn_run/schema/schema.h"

#include "toy_model.h"

namespace attn_run::test {
namespace {

TEST_CASE_METHOD(Model, "random choices under random schemas meet no dead end and give valid values") {
  int finished = 0;
  for (uint64_t seed = 0; seed < 250; ++seed) {
    Dice dice(seed);
    const Json schema = random_schema(dice);
    INFO("seed " << seed << ": " << schema.dump());
    try {
      compiler.compile(schema);
    } catch (const Error& error) {
      CHECK_THAT(error.what(), mentions("satisfies it") || mentions("different items"));
      continue;
    }
    for (int sample = 0; sample < 3; ++sample) {
      const std::optional<std::string> text = write(schema, dice);
      if (!text) continue;
      INFO(*text);
      REQUIRE(validates(parse_json(*text), schema, schema));
      ++finished;
    }
  }
  CHECK(finished > 375);
}

TEST_CASE_METHOD(Model, "an integer's range is exact") {
  for (const auto& [low, high] : {std::pair(-15, 120), {7, 7}, {19, 101}, {-110, -98}, {0, 9}, {95, 99}}) {
    const std::string schema = fmt::format(R"({{"type":"integer","minimum":{},"maximum":{}}})", low, high);
    for (int value = -130; value <= 130; ++value) {
      INFO(schema << " on " << value);
      REQUIRE(can_write(schema, std::to_string(value)) == (low <= value && value <= high));
    }
  }
  check(R"({"type":"integer","minimum":0.5,"maximum":2.5})", {"1", "2"}, {"0", "3", "01", "1.0", "-0"});
  check(R"({"type":"integer"})", {"9223372036854775807", "-9223372036854775808"}, {"9223372036854775808"});
}

TEST_CASE_METHOD(Model, "numbers follow JSON's syntax and stay finite") {
  check(R"({"type":"number"})", {"0", "-0.5", "12e+10", "1.25E-3"},
        {"01", "1.", ".5", "-", "+1", "1e", "1e999"});
}

TEST_CASE_METHOD(Model, "a string is valid UTF-8 with valid escapes, measured in code points") {
  check(R"({"type":"string","minLength":2,"maxLength":2})",
        {"\"ab\"", "\"é😀\"", R"("\n\/")", R"("\ud83d\uDE00\u00e9")", R"("\ud7ff,")"},
        {"\"a\"", "\"abc\"", "\"é\"", R"("\ud83d\ude00")", R"("\ud83da")", R"("\ude00a")", R"("\xa")",
         "\"a\n\"", "\"a\xC0\x80\"", "\"a\xED\xA0\x80\"", "\"a\xF4\x90\x80\x80\"", "\"a\xC3\""});
}

TEST_CASE_METHOD(Model, "properties come in order, and only optional ones may be left out") {
  check(R"({"properties":{"a":{},"b":{},"c":{},"d":false},"required":["b"]})",
        {R"({"b":1})", R"({"a":1,"b":[],"c":{"x":null}})"},
        {"{}", R"({"b":1,"a":1})", R"({"a":1,"c":1})", R"({"b":1,"d":1})", R"({"b":1,"x":1})", R"({"b":1,})",
         "7"});
}

TEST_CASE_METHOD(Model, "an extra property repeats neither a listed name nor another extra one") {
  check(R"({"properties":{"a":{"type":"null"}},"additionalProperties":{"type":"integer"}})",
        {"{}", R"({"a":null,"ab":1,"b":2})", R"({"":1})"},
        {R"({"a":1})", R"({"b":1,"a":1})", R"({"\u0061":1})", R"({"b":1,"b":2})", R"({"b":null})"});
}

TEST_CASE_METHOD(Model, "the first separator decides whether all have a space") {
  check("true", {R"({"a": [1, 2]})", R"({"a":[1,2]})"},
        {R"({"a": [1,2]})", "[1,  2]", " 1", "[ 1]", "[1,\n2]"});
}

TEST_CASE_METHOD(Model, "keywords beside anyOf, $ref and enum all apply") {
  check(R"({"type":"string","maxLength":2,"enum":["ab","abc",1]})", {"\"ab\""}, {"\"abc\"", "1"});
  check(R"({"$ref":"#/$defs/a%20b","maximum":5,"$defs":{"a b":{"type":"integer","minimum":4}}})", {"4", "5"},
        {"3", "6"});
  check(R"({"properties":{"a":{},"b":{}},"anyOf":[{"required":["a"]},{"required":["b"]}]})",
        {R"({"a":1})", R"({"b":1})"}, {"{}"});
  check(R"({"enum":[[1],["a"]],"items":{"type":"string"}})", {R"(["a"])"}, {"[1]", "[]"});
}

TEST_CASE_METHOD(Model, "alternatives stay open until a later property tells them apart") {
  const std::string schema = R"({"anyOf":[{"type":"null"},
      {"properties":{"in":{"$ref":"#"},"is":{"const":1}},"required":["in","is"]},
      {"properties":{"in":{"$ref":"#"},"or":{"const":2}},"required":["in","or"]}]})";
  std::string nested = "null";
  for (int level = 0; level < 60; ++level)
    nested = R"({"in":)" + nested + (level % 3 ? R"(,"is":1})" : R"(,"or":2})");
  check(schema, {nested}, {R"({"in":null,"is":2})"});
}

TEST_CASE_METHOD(Model, "nesting stops short of the limit, with room for what is required") {
  const auto nested = [](size_t depth, const std::string& core) {
    return std::string(depth, '[') + core + std::string(depth, ']');
  };
  check("true", {nested(255, "")}, {nested(256, "")});
  SchemaMatcher matcher = start(R"({"minItems":1,"items":{"anyOf":[{"$ref":"#"},{"const":{"a":{}}}]}})");
  REQUIRE(feed(matcher, std::string(253, '[')));
  CHECK(!feed(matcher, "["));
  CHECK(feed(matcher, R"({"a":{}})" + std::string(253, ']')));
  CHECK(matcher.finished());
}

TEST_CASE_METHOD(Model, "a number is complete before it is finished") {
  SchemaMatcher matcher = start(R"({"enum":[1,12]})");
  CHECK(!matcher.complete());
  matcher.accept('1');
  CHECK((matcher.complete() && !matcher.finished() && matcher.forced().empty()));
  CHECK_THROWS_AS(matcher.accept('3'), Error);
  matcher.accept('2');
  CHECK(matcher.finished());
}

TEST_CASE_METHOD(Model, "forced text is split as the tokenizer would, less what could merge with the next") {
  const std::string schema =
      R"({"properties":{"name":{"type":"string"},"ab":{"const":"name"}},"required":["name","ab"]})";
  CHECK(forced_after(schema, "") == Texts{"{\"", "name"});  // `":` may become `":"`
  CHECK(forced_after(schema, R"({"name": "x)").empty());
  CHECK(forced_after(schema, R"({"name": "x",)") == Texts{" \"", "ab\":", " \"", "name", "\"}"});
  CHECK(fmt::format("{}", fmt::join(forced_after(R"({"const":"</s>"})", ""), "")) == "\"</s>\"");
}

TEST_CASE_METHOD(Model, "annotations are ignored, and the same schema is compiled once") {
  const Json schema =
      parse_json(R"({"$schema":"x","$id":"x","title":"t","default":{"pattern":1},"x-a":1,"const":1,)"
                 R"("javaType":"T","_format":"date","format":"color","examples":[2]})");
  CHECK(compiler.compile(schema) == compiler.compile(Json(schema)));
  CHECK(can_write(schema.dump(), "1"));
}

TEST_CASE_METHOD(Model, "what cannot be enforced is refused by name and path") {
  const auto [schema, cause] = GENERATE(table<std::string, std::string>({
      {R"({"properties":{"a":{"pattern":"(x)\\1"}}})", R"(#/properties/a: the pattern "(x)\\1")"},
      {R"({"items":{"anyOf":[{},{"contains":{},"maxContains":2}]}})", R"(#/items/anyOf/1: "maxContains")"},
      {R"({"items":{"maxLenght":3}})", R"(#/items: "maxLenght" is no keyword)"},
      {R"({"additional_properties":false})", R"(Did you mean "additionalProperties")"},
      {R"({"type":"string","format":"emial"})", R"(Did you mean "email")"},
      {R"({"name":"string","age":"integer"})", "it has no keyword of JSON Schema"},
      {R"({"name":"a","strict":true,"schema":{"type":"null"}})", R"(what "schema" holds)"},
      {R"({"type":"number","exclusiveMinimum":1,"maximum":1})", "no number"},
      {R"({"type":"integer","minimum":1,"maximum":4,"multipleOf":5})", "no 64-bit integer"},
      {R"({"multipleOf":0})", "a number above 0"},
      {R"({"format":"date","maxLength":9})", "no string meets"},
      {R"({"uniqueItems":true,"minItems":3,"items":{"type":"boolean"}})", "needs 3 different items"},
      {R"({"uniqueItems":true,"minItems":2,"items":{"enum":[1,1.0]}})", "needs 2 different items"},
      {R"({"uniqueItems":true,"minItems":2,"items":{"items":{"$ref":"#"}}})", "needs 2 different items"},
      {R"({"uniqueItems":true,"const":[1,1.0]})", "needs 2 different items"},
      {R"({"minProperties":3,"propertyNames":{"enum":["a","b"]}})", "fewer properties than minProperties"},
      {R"({"oneOf":[{"type":"string"},{"type":"string"}]})", "no value satisfies it"},
      {R"({"type":"text"})", R"("type" is "text")"},
      {R"({"maxLength":-1})", "a whole number from 0"},

      {R"({"$ref":"other.json"})", "other files are not read"},
      {R"({"$ref":"#/$defs/a"})", "nothing is at that path"},
      {R"({"anyOf":[{"$ref":"#"}]})", "in a circle"},
      {"[]", "a schema is an object"},
      {"false", "it allows nothing"},
      {R"({"required":["a"],"additionalProperties":false})", R"(the required property "a")"},
      {R"({"minItems":1,"items":{"minLength":2,"maxLength":1}})", "#/items: no item satisfies it: minLength"},
      {R"({"required":["a"],"properties":{"a":{"$ref":"#"}}})", "nests without end"},
  }));
  CHECK_THROWS_WITH(start(schema), mentions(cause));
}

TEST_CASE_METHOD(Model, "alternatives that multiply without bound are refused") {
  Json schema = {{"$ref", "#/$defs/0"}};
  for (int level = 0; level < 60; ++level) {
    const Json next = {{"$ref", fmt::format("#/$defs/{}", level + 1)}};
    schema["$defs"][std::to_string(level)]["anyOf"] = {next, next};
  }
  schema["$defs"]["60"] = true;
  CHECK_THROWS_WITH(compiler.compile(schema), mentions("more than the limit"));
}

}  // namespace
}  // namespace attn_run::test
