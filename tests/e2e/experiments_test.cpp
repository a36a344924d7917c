#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const Arguments with_llama{"-m", fixture("llama")};
const Arguments heads = Arguments{"heads"} + with_llama;
const Arguments patch = Arguments{"patch"} + with_llama;

// The fixtures' tokenizer has a token for each byte, and none for a pair of capitals.
const std::string pair_row = R"({"clean":"XAYZQ","corrupt":"XBYZQ","answer":"A","wrong":"B"})"
                             "\n";

void check_refused(const Outcome& outcome, int status, const std::string& cause) {
  CHECK_THAT(outcome.err, mentions(cause));
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
}

}  // namespace

TEST_CASE("--ablate reaches every command that runs a model") {
  const TempFolder folder;
  const std::string text = folder.write("text.txt", "Once upon a time there was a thing");
  const std::vector<Arguments> commands{
      {"generate", "-f", text, "--raw", "-n", "4", "--json", "--logprobs", "0"},
      {"generate", "-f", text, "--raw", "-n", "0", "--heads", "2.0", "--dump-attention", "-"},
      {"batch", "--input", text, "-n", "4", "--logprobs", "0"},
      {"score", "--text-file", text},
      {"score", "--input", text},
      {"heads", "--json"},
      {"patch", "--json"}};
  for (const Arguments& command : commands) {
    CAPTURE(command);
    const auto result = [&](const Arguments& more) {
      return run(command + with_llama + more, pair_row).text();
    };
    CHECK(result({"--ablate", "0.1,1.2-3"}) != result({}));
    CHECK(result({"--ablate", "0.1,1.2-3"}) == result({"--ablate", "1.3,1.2", "--ablate", "0.1", "-t", "3"}));
    check_refused(run(command + with_llama + Arguments{"--ablate", "3.0"}, pair_row), 2,
                  "--ablate: there is no head 3.0");
  }
}

TEST_CASE("heads lists every head, with null for a score that the text does not define") {
  const Json survey = run(heads + Arguments{"--prompt-ids", "5,6,7", "--json"}).json();
  REQUIRE(survey["heads"].size() == 3 * 6);
  const Json& head = survey["heads"][1 * 6 + 4];
  CHECK(head["layer"] == 1);
  CHECK(head["head"] == 4);
  CHECK(head["induction"].is_null());

  const Json rows = run(with_llama + Arguments{"--prompt-ids", "5,6,7", "-n", "0", "--dump-attention", "-"})
                        .json()["attention"][1][4];
  CHECK(head["previous"].get<double>() == Approx((rows[1][0].get<double>() + rows[2][1].get<double>()) / 2));
  CHECK_THAT(run(heads + Arguments{"--prompt-ids", "5,6,7"}).text(), mentions("No token occurs twice"));
}

TEST_CASE("heads pools the queries of many texts, however the file is saved") {
  const TempFolder folder;
  const auto sink = [](const Arguments& text) {
    return run(heads + text + Arguments{"--json", "--no-bos"}).json()["heads"][7]["sink"].get<double>();
  };
  const double pooled = sink({"--input", folder.write("a.txt", "AB\nCDEF\n")});
  CHECK(pooled == Approx((sink({"-p", "AB"}) + 3 * sink({"-p", "CDEF"})) / 4));
  CHECK(sink({"--input", folder.write("a.jsonl", "{\"prompt\":\"AB\"}\n\n{\"text\":\"CDEF\"}")}) == pooled);
  CHECK(sink({"--input", folder.write("a.csv", "\xEF\xBB\xBFid;Text\r\n1;AB\r\n2;CDEF\r\n")}) == pooled);
  std::string many;
  for (int i = 0; i < 150; ++i) many += "AB\nCDEF\n";
  CHECK(sink({"--input", folder.write("many.txt", many)}) == Approx(pooled));
}

TEST_CASE("the default text of heads repeats, follows the seed, and ranks the table") {
  const Json survey = run(heads + Arguments{"--json"}).json();
  CHECK(survey["tokens"] == 101);
  CHECK(survey["loss"]["repeat"] > 0);
  CHECK(run(heads + Arguments{"--json", "--seed", "1"}).json() != survey);

  const auto all = survey["heads"].get<std::vector<Json>>();
  const Json& best = *std::ranges::max_element(all, {}, [](const Json& head) { return head["duplicate"]; });
  CHECK_THAT(run(heads + Arguments{"--sort", "duplicate", "--top", "1"}).text(),
             mentions("entropy\n " + best["layer"].dump() + "." + best["head"].dump() + " "));
}

TEST_CASE("patch gives a row per layer, and a column per head or position") {
  const Json by_head = run(patch + Arguments{"--site", "pattern", "--json"}, pair_row).json();
  CHECK(by_head["effect"].size() == 3);
  CHECK(by_head["effect"][0].size() == 6);
  const Json by_position = run(patch + Arguments{"--site", "resid", "--bos", "--json"}, pair_row).json();
  CHECK(by_position["effect"][0] == Json{0, 0, 1, 0, 0, 0});
  CHECK(by_position["tokens"][2] == "A");
  CHECK_THAT(run(patch + Arguments{"--site", "resid", "--no-bos"}, pair_row).text(),
             mentions("position      1      2      3      4\n"
                      "              A      Y      Z      Q\n"
                      " layer 0   1.00   0.00   0.00   0.00\n"));

  const TempFolder folder;
  const std::string table = folder.write("a.csv", "Wrong,Answer,Clean,Corrupt\r\nB,A,XAYZQ,XBYZQ\r\n");
  CHECK(run(patch + Arguments{"--site", "pattern", "--json", "--input", table}).json() == by_head);
}

TEST_CASE("a bad pair is refused with its line and its tokens") {
  const auto [row, cause] = GENERATE(table<std::string, std::string>({
      {R"({"clean":"XA","corrupt":"XB\u001b","answer":"A","wrong":"B"})", "|X|A| and |X|B|\\u001b|"},
      {R"({"clean":"XA","corrupt":"XB","answer":"AQ","wrong":"B"})", "must be one token, but is 2: |A|Q|"},
      {R"({"clean":"XA","corrupt":"XB","answer":"A","wrong":"A"})", "must differ"},
      {R"({"clean":"XA","corrupt":"XB","answer":"A"})", "this row has no \"wrong\""},
      {R"({"clean":"XA","corrupt":"XB","wrong":"A"})", "answer is missing"},
      {R"({"clean":"XA","corrupt":["XB"],"answer":"A","wrong":"B"})", "must be text"},
      {R"({"clean":")" + std::string(513, 'X') + R"(","answer":"A","wrong":"B"})",
       "the model's context holds 512"},
      {R"({"clean":})", ""},
  }));
  const Outcome outcome = run(patch + Arguments{"--no-bos"}, pair_row + row);
  check_refused(outcome, 1, cause);
  CHECK_THAT(outcome.err, mentions("stdin: line 2: "));
}

TEST_CASE("a plot is a labelled SVG that never replaces an input") {
  const TempFolder folder;
  const std::string plot = folder / "new/plot.svg";
  CHECK(run(heads + Arguments{"--plot", plot}).text() == run(heads).text());
  CHECK_THAT(read_text(plot), mentions(">Induction<") && mentions(">layer<"));
  CHECK_THAT(run(patch + Arguments{"--site", "mlp", "--no-bos", "--plot", "-"}, pair_row).text(),
             mentions("Patching mlp by position") && mentions(">Q 4<"));

  const std::string input = folder.write("pairs.svg", pair_row);
  check_refused(run(patch + Arguments{"--input", input, "--plot", input}), 2, "pairs.svg");
  check_refused(run(patch + Arguments{"--plot", input}, ""), 1, "no rows");
  CHECK(read_text(input) == pair_row);
  check_refused(run(heads + Arguments{"--plot", folder / "a.png"}), 2, "must end in .svg");
  check_refused(run(patch + Arguments{"--site", "ffn"}), 2, "resid, attn or mlp");
}

TEST_CASE("attend prints each step, as JSON or as tables") {
  const std::string input = R"({"x":[[1,0],[0,2]],"w_q":[[0],[0]],"w_k":[[1],[1]],"w_v":[[4],[1]],)"
                            R"("w_o":[[1,-1]],"causal":true,"tokens":["I","\u001bam"]})";
  CHECK(run({"attend", "--json"}, input).text() ==
        R"({"scores":[[[0,0],[0,0]]],"scaled":[[[0,0],[0,0]]],"weights":[[[1,0],[0.5,0.5]]],)"
        R"("output":[[4,-4],[3,-3]]})"
        "\n");
  CHECK_THAT(run({"attend"}, input).text(), mentions("              I  \\u001bam\n"
                                                     "       I  0.000      -inf\n") &&
                                                mentions("\\u001bam  3.000  -3.000\n"));
  check_refused(run({"attend"}, R"({"q":[[1e300]],"k":[[1e300]],"v":[[1]]})"), 1, "too large");
  check_refused(run({"attend"}, "[]"), 1, "stdin: found []");
}

TEST_CASE("a dump's selections are slices of the whole, with drafts and a stop in play") {
  const Arguments dump =
      Arguments{"-m", fixture("gemma3"), "--raw", "-p", "a b a b a b a b a b a", "-n", "60"} +
      Arguments{"--logit-bias", "71=100", "--stop", GENERATE("eeeee", "never")};
  const auto select = [&](const Arguments& more) {
    return run(dump + more + Arguments{"--dump-attention", "-"}).json();
  };
  const Json whole = select({"--no-draft"});
  CHECK(select({"-t", "3"}) == whole);
  CHECK(select({"--queries", "last", "--heads", "2.3"})["attention"][0][0][0] ==
        whole["attention"][2][3].back());
  CHECK(select({"--queries", "generated", "--heads", "1.1"})["attention"][0][0][0] ==
        whole["attention"][1][1][whole["prompt_tokens"].get<size_t>()]);
}
