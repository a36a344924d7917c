#include <algorithm>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const Arguments to_stdout{"--dump-attention", "-"};
const Arguments translating{"-m", fixture("t5"), "-p", "the cat sat", "-n", "5", "--ignore-eos"};

// Rows `first` to `last` of the first head.
Json rows_of(const Json& dump, size_t first, size_t last) {
  const Json& rows = dump["attention"][0][0];
  return Json::array_t(rows.begin() + static_cast<ptrdiff_t>(first),
                       rows.begin() + static_cast<ptrdiff_t>(last + 1));
}

void check_usage_error(const Arguments& arguments, const std::string& cause) {
  const Outcome outcome = run(arguments);
  CHECK_THAT(outcome.err, mentions(cause));
  CHECK(outcome.status == 2);
}

}  // namespace

TEST_CASE("--queries answer keeps the rows that chose the output, however it was found") {
  const Arguments how =
      GENERATE(Arguments{"-n", "3", "--ignore-eos"}, Arguments{"--choice", "XY", "--choice", "QZK"},
               Arguments{"-n", "3", "--min-tokens", "3", "--beams", "2"});
  const Arguments command =
      Arguments{"-m", fixture(GENERATE("llama", "t5")), "--raw", "-p", "ABCD"} + how + to_stdout;
  const Json whole = run(command).json();
  const Json answer = run(command + Arguments{"--queries", "answer"}).json();
  const size_t first = whole["prompt_tokens"].get<size_t>() - 1;
  const size_t last = whole["tokens"].size() - 2;
  REQUIRE(last > first);
  CHECK(answer["queries"].front() == first);
  CHECK(answer["queries"].back() == last);
  CHECK(answer["attention"][0][0] == rows_of(whole, first, last));
}

TEST_CASE("an encoder's answer is in its masks' rows, and a classifier's in its first") {
  const Arguments answer = Arguments{"--queries", "answer"} + to_stdout;
  const Json filled = run(Arguments{"-m", fixture("bert"), "-p", "AB[MASK]C"} + answer).json();
  REQUIRE(filled["queries"].size() == 1);
  CHECK(filled["tokens"][filled["queries"][0].get<size_t>()] == "[MASK]");
  CHECK(run(Arguments{"classify", "-m", fixture("bert_labels"), "-p", "ABC"} + answer).json()["queries"] ==
        Json{0});
  check_usage_error(Arguments{"-m", fixture("bert"), "-p", "ABC"} + answer, "the text has none");
}

TEST_CASE("a cross dump has the decoder's rows and the source's columns") {
  const Json cross = run(translating + to_stdout).json();
  const Json encoder = run(translating + to_stdout + Arguments{"--stack", "encoder"}).json();
  const Json decoder = run(translating + to_stdout + Arguments{"--stack", "decoder"}).json();
  CHECK(cross["stack"] == "cross");
  CHECK(cross["key_tokens"] == encoder["tokens"]);
  CHECK(cross["key_offsets"] == encoder["offsets"]);
  CHECK(cross["tokens"] == decoder["tokens"]);
  CHECK(cross["layers"][0] == 0);
  CHECK(cross["attention"][0][0].size() == 6);
  CHECK(cross["attention"][0][0][5].size() == encoder["tokens"].size());
  CHECK_FALSE(decoder.contains("key_tokens"));
}

TEST_CASE("a part of a dump has the bits of the whole, in every kind and beside a viewer") {
  const TempFolder folder;
  const Arguments command =
      translating + to_stdout + Arguments{"--stack", GENERATE("encoder", "decoder", "cross")};
  const Json whole = run(command).json();
  CHECK(run(command + Arguments{"--dump-attention", folder / "a.html"}).json() == whole);
  CHECK(run(command + Arguments{"--heads", "0.0", "--queries", "1-2"}).json()["attention"][0][0] ==
        rows_of(whole, 1, 2));
  const size_t last = whole["tokens"].size() - 1;
  CHECK(run(command + Arguments{"--queries", "last"}).json()["attention"][0][0] ==
        rows_of(whole, last, last));
}

TEST_CASE("a stack or a score that the model lacks is refused") {
  check_usage_error({"heads", "-m", fixture("llama"), "--stack", "cross"}, "only a decoder");
  check_usage_error({"heads", "-m", fixture("bert"), "--stack", "decoder"}, "only an encoder");
  check_usage_error({"heads", "-m", fixture("bert"), "--sort", "induction"}, "previous, next");
  check_usage_error(translating + to_stdout + Arguments{"--heads", "9.0"}, "the decoder has layers 0 to");
  check_usage_error({"-m", fixture("llama"), "-p", "A", "--pair", "B"}, "no encoder");
}

TEST_CASE("heads scores what a dump holds") {
  const std::string stack = GENERATE("encoder", "decoder", "cross");
  const Arguments text{"-m", fixture("t5"), "-p", "the cat sat", "--stack", stack};
  const Json rows = run(text + to_stdout + Arguments{"--heads", "1.1"}).json()["attention"][0][0];
  const size_t first = stack == "decoder" ? 1 : 0;
  double on_first_key = 0;
  for (size_t row = first; row < rows.size(); ++row) on_first_key += rows[row][0].get<double>();
  const Json heads = run(Arguments{"heads", "--json"} + text).json()["heads"];
  const auto head =
      std::ranges::find_if(heads, [](const Json& one) { return one["layer"] == 1 && one["head"] == 1; });
  CHECK((*head)["sink"].get<double>() == Approx(on_first_key / static_cast<double>(rows.size() - first)));
}

TEST_CASE("rows of pairs are dumped as they are alone, and a dump that is gone is made again") {
  const TempFolder folder;
  const Arguments model{"-m", fixture("bert_labels")};
  const Arguments rows =
      Arguments{"classify"} + model +
      Arguments{"--input",          folder.write("rows.csv", "id,text,pair\na,the cat,sat\nb,it,was a dog\n"),
                "--output",         folder / "out.jsonl",
                "--dump-attention", folder / "{id}.json"};
  const Arguments second = model + Arguments{"-p", "it", "--pair", "was a dog"} + to_stdout;
  const std::string alone = run(Arguments{"classify"} + second).text();
  CHECK(run(second).text() == alone);
  run(rows).text();
  CHECK(read_bytes(folder / "b.json") == alone);
  remove(folder / "b.json");
  run(rows).text();
  CHECK(read_bytes(folder / "b.json") == alone);
}

TEST_CASE("results that ablated one stack are not kept for another") {
  const TempFolder folder;
  const Arguments command{"batch", "-m",       fixture("t5"),       "-n", "2", "--ablate",
                          "0.0",   "--output", folder / "out.jsonl"};
  const std::string row = R"({"prompt": "the cat sat"})";
  run(command + Arguments{"--stack", "encoder"}, row).text();
  CHECK_THAT(run(command + Arguments{"--stack", "encoder"}, row).err, mentions("1 from before"));
  for (const char* other : {"decoder", "cross"}) {
    const Outcome outcome = run(command + Arguments{"--stack", other}, row);
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions("another setting of --stack"));
  }
}
