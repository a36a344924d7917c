#include <regex>

#include "toy_model.h"

namespace attn_run::test {
namespace {

std::string random_regex(Dice& dice, int depth) {
  std::string regex;
  for (int count = 1 + dice.below(3); count > 0; --count) {
    if (dice.one_in(8)) {
      regex += dice.pick({"^", "$", "\\b", "|"}).get<std::string>();
    } else if (depth > 0 && dice.one_in(6)) {
      // The C++ library starts a lookahead afresh, so it misjudges an anchor in one.
      regex += dice.pick({"(?=a)", "(?!b)", "(?!.*-)", "(?=.{2}$)", "(?!a(?!b))"}).get<std::string>();
    } else {
      regex += depth > 0 && dice.one_in(3)
                   ? "(" + random_regex(dice, depth - 1) + "a?|b)"
                   : dice.pick({"a", "b", ".", "[^a]", "[a-]", "\\w", "\\W"}).get<std::string>();
      regex += dice.pick({"", "", "*", "+", "?", "{2}", "{0,2}", "{1,3}?", "{2,}"}).get<std::string>();
    }
  }
  return regex;
}

TEST_CASE("random regexes match what the C++ library's do") {
  Texts texts = {""};
  for (size_t index = 0; texts[index].size() < 4; ++index) {
    for (const char letter : {'a', 'b', '-'}) texts.push_back(texts[index] + letter);
  }
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const std::string pattern = random_regex(dice, 1);
    const std::regex reference(pattern);
    const schema::Regex regex = schema::parse_regex(pattern);
    size_t steps = 0;
    const schema::Automaton whole = determinize(regex, schema::Match::whole, schema::Reading::all, steps);
    const schema::Automaton anywhere =
        determinize(regex, schema::Match::anywhere, schema::Reading::any, steps);
    for (const std::string& text : texts) {
      if (whole.accepts(text) != std::regex_match(text, reference) ||
          anywhere.accepts(text) != std::regex_search(text, reference))
        FAIL(pattern << " on '" << text << "'");
    }
  }
  SUCCEED();
}

TEST_CASE_METHOD(Model, "a regex matches the whole text, with no quotes or escapes") {
  const auto [regex, matching, other] = GENERATE(table<std::string, std::string, std::string>({
      {R"(\d{3}-\d{4})", "555-0199", "555-01999"},
      {R"("a\\"\n[,\]}]+)", "\"a\\\"\n,]}", R"("a\\"\n,)"},
      {"(?i)yes|café", "CAFÉ", "cafe"},
      {R"(\p{Lu}\p{Ll}+)", "Émile", "émile"},
      {R"(\u00e9\x41\ud83d\ude00\u{6B6A})", "éA😀歪", "éA"},
      {R"((?P<a>[a-z.]+)(?<!\.))", "a.b", "a."},
      {"(?s)a.b", "a\nb", "ab"},
      {"a{x}[\\w-.]", "a{x}-", "a{x},"},
      {"a*", "", "b"},
  }));
  INFO(regex);
  CHECK(can_write(SchemaMatcher(compiler.compile_regex(regex)), matching));
  CHECK(!can_write(SchemaMatcher(compiler.compile_regex(regex)), other));
}

TEST_CASE_METHOD(Model, "a regex's text is finished only when nothing can follow") {
  SchemaMatcher matcher(compiler.compile_regex("name(ab)?"));
  REQUIRE(matcher.forced().size() == 1);
  matcher.accept(matcher.forced()[0]);
  CHECK((matcher.complete() && !matcher.finished()));
  REQUIRE(feed(matcher, "ab"));
  CHECK(matcher.finished());
}

TEST_CASE_METHOD(Model, "a leading space is the regex's own if it can start with one") {
  for (const auto& [regex, lead] : {std::pair("a+", 1u), {" ?a", 0u}}) {
    SchemaMatcher matcher(compiler.compile_regex(regex), SchemaMatcher::Lead::white_space);
    CHECK(matcher.accept(' ') == lead);
    const bool writes = can_write(std::move(matcher), "a");
    CHECK(writes);
  }
}

TEST_CASE_METHOD(Model, "a regex that is malformed or not regular is refused with the place") {
  const auto [regex, cause] = GENERATE(table<std::string, std::string>({
      {"a(b", "at character 3, it ends where ) should follow"},
      {"a)", "at character 2, this ) closes no group"},
      {"[a", "] should follow"},
      {"*a", "nothing to repeat"},
      {"a{3,2}", "above the greatest"},
      {"[z-a]", "backwards"},
      {"(a)\\1", "backreferences"},
      {"(?<=ab)c", "only for one character"},
      {"a++", "possessive"},
      {"[[:alpha:]]", "POSIX"},
      {"a{,3}", "Write {0,n}"},
      {"\\p{Greek}", "general categories"},
      {"a^", "no text matches it"},
      {"\xFF", "UTF-8"},
      {std::string(200, '('), "deeper than the limit"},
      {"((a{999}){999}){999}", "the limit on size"},
  }));
  CHECK_THROWS_WITH(compiler.compile_regex(regex), mentions(cause));
}

}  // namespace
}  // namespace attn_run::test
