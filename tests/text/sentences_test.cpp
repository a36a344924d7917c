#include "attn_run/text/sentences.h"

#include <algorithm>

#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"
#include "support/catch.h"

using namespace attn_run;

namespace {

// The text with each sentence in angle quotes.
std::string with_sentences_marked(std::string text) {
  const std::vector<Range> sentences = split_sentences(text);
  for (auto sentence = sentences.rbegin(); sentence != sentences.rend(); ++sentence)
    text.insert(sentence->end, "⟩").insert(sentence->begin, "⟨");
  return text;
}

void check_split(const std::string& marked) {
  std::string text = marked;
  for (const std::string_view mark : {"⟨", "⟩"}) {
    for (size_t at = 0; (at = text.find(mark)) != std::string::npos;) text.erase(at, mark.size());
  }
  CHECK(with_sentences_marked(text) == marked);
}

}  // namespace

TEST_CASE("sentences end at their punctuation, with what closes them") {
  check_split("  ⟨It rains.⟩  ⟨Does it?⟩ ⟨Yes!!⟩ ⟨No end⟩ ");
  check_split(R"(⟨"Why?" she asked.⟩ ⟨He said "Go."⟩ ⟨(It was late.)⟩ ⟨A fact.[12]⟩ ⟨Well... maybe not.⟩)");
  check_split("⟨the cat sat.⟩ ⟨the dog ran.⟩");
  check_split("⟨Sales fell.⟩ ⟨iPhones sold well.⟩ ⟨42 were left.⟩");
  check_split("⟨今日は晴れです。⟩⟨「本当？」⟩⟨是的！⟩　⟨यह है।⟩ ⟨ماذا؟⟩");
  check_split("⟨Il dit : « Oui. »⟩ ⟨Puis il part.⟩");
  check_split("\n---\n...\n");
}

TEST_CASE("abbreviations, numbers and addresses end no sentence") {
  check_split("⟨Dr. Lee met Mrs. Park and J. K. Rowling at St. Mary's, e.g. Monday.⟩ ⟨So it goes.⟩");
  check_split("⟨It cost $3.50, or 1.2 kg of v2.0.1 at example.com/a.B today.⟩ ⟨It was 1999.⟩ ⟨Bob left.⟩");
  check_split("⟨The U.S. Army left the U.S.⟩ ⟨It took plan B.⟩ ⟨The answer is no.⟩ ⟨See no. 5 and Fig. 3.⟩");
  check_split(
      "⟨We meet at 5 p.m. Monday.⟩ ⟨It ends at 9 p.m.⟩ ⟨Bob brings cups, etc. for all.⟩ ⟨It is 5°C.⟩ ⟨Ann "
      "froze.⟩");
  check_split("⟨She has a Ph.D. from Acme Inc. in Oslo.⟩ ⟨So do I.⟩ ⟨Ann does not.⟩");
}

TEST_CASE("a line break ends a heading or an item, but not wrapped prose") {
  check_split(
      "⟨# 1. Plan⟩\n⟨We need:⟩\n⟨1. Eggs⟩\n⟨2. Milk.⟩ ⟨Fresh.⟩\n⟨- tea⟩\n⟨* jam⟩\n\n⟨A title⟩\n \n⟨text⟩");
  check_split(
      "⟨Meeting notes⟩\n⟨The river that runs through the old capital of\nFrance is long and\nslow.⟩ ⟨It is "
      "wet.⟩");
  check_split(
      "⟨name: Ann⟩\n⟨age: 31⟩\n⟨10:01 The service started on the first of three machines⟩\n⟨10:02 It "
      "stopped⟩");
  check_split("⟨| Ann | She lives in a very big house in Oslo. |⟩\n|---|---|\n⟨| Bob | Rome |⟩");
}

TEST_CASE("any text splits into valid parts, in order, that hold all of its letters") {
  const std::vector<std::string> pieces{"a", "B",  "Dr", "1",  ".", "?",      "。",
                                        " ", "\n", "\"", "- ", "#", "\u3000", "é"};
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::string text;
    for (uint64_t i = 0; i < seed % 40; ++i) text += pieces[random_bits(seed, i) % pieces.size()];
    INFO(text);
    size_t done = 0;
    std::string between;
    for (const Range sentence : split_sentences(text)) {
      REQUIRE((done <= sentence.begin && sentence.begin < sentence.end && sentence.end <= text.size()));
      REQUIRE(valid_utf8_prefix(text.substr(sentence.begin, sentence.size())) == sentence.size());
      between += text.substr(done, sentence.begin - done);
      done = sentence.end;
    }
    REQUIRE((between + text.substr(done)).find_first_of("aBDr1") == std::string::npos);
  }
}
