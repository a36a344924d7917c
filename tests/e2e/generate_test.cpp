#include <numeric>
#include <set>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Arguments with(const char* model) { return {"-t", "1", "-m", fixture(model)}; }

}  // namespace

TEST_CASE("a prompt is the same from an option, a file, stdin, ids or messages") {
  const TempFolder folder;
  const Arguments common = with("llama") + Arguments{"-n", "12", "--json", "--logprobs", "0"};
  const std::string expected = run(common + Arguments{"-p", "One\n\ntwo"}).text();
  const std::string messages = folder.write("m.json", R"([{"role": "user", "content": "One\n\ntwo"}])");
  std::string ids =
      run(Arguments{"tokenize", "--json", "--messages", messages} + with("llama")).json()["token_ids"].dump();

  CHECK(run(common + Arguments{"-p", "One", "-f", folder.write("p.txt", "\xEF\xBB\xBFtwo")}).text() ==
        expected);
  CHECK(run(common, "One\n\ntwo").text() == expected);
  CHECK(run(common + Arguments{"--messages", messages}).text() == expected);
  CHECK(run(common + Arguments{"--prompt-ids", ids.substr(1, ids.size() - 2)}).json()["logprobs"] ==
        parse_json(expected)["logprobs"]);
  CHECK(run(common + Arguments{"-p", "One\n\ntwo", "--raw"}).text() != expected);
}

TEST_CASE("streamed text is the result's text and one newline, and a stop string is left out") {
  const Arguments common = with("gpt2") + Arguments{"-p", "Hello", "-n", "60", "--temp", "1", "--ignore-eos"};
  const std::string whole = run(common + Arguments{"--json"}).json()["text"];
  CHECK(run(common).text() == whole + "\n");
  const std::string stop(1, whole[whole.find_first_of("abcdefghijklmnopqrstuvwxyz", whole.size() / 2)]);
  CHECK(run(common + Arguments{"--stop", "[never, ever]", "--stop", stop}).text() ==
        whole.substr(0, whole.find(stop)) + "\n");
  // All of it is held back as the start of a stop string, until the end.
  const Arguments letters = with("gpt2") + Arguments{"-p", "Hi", "-n", "3", "--logit-bias", "77=100"};
  const std::string held = run(letters + Arguments{"--json"}).json()["text"];
  CHECK(run(letters + Arguments{"--stop", held + "!"}).text() == held + "\n");
}

TEST_CASE("samples differ, and each one's seed repeats it alone") {
  const Arguments common = with("gpt2") + Arguments{"-p", "Hello", "-n", "9", "--temp", "1", "--json"};
  const std::vector<Json> lines = run(common + Arguments{"--samples", "20", "--batch-size", "2"}).lines();
  std::set<Json> distinct;
  for (const Json& line : lines) distinct.insert(line["token_ids"]);
  CHECK(distinct.size() == 20);
  CHECK(lines[13]["sample"] == 13);
  CHECK(run(common + Arguments{"--seed", lines[13]["seed"].dump()}).json()["token_ids"] ==
        lines[13]["token_ids"]);
  CHECK(run(common + Arguments{"--seed", "random"}).json()["seed"] !=
        run(common + Arguments{"--seed", "random"}).json()["seed"]);
}

TEST_CASE("a conversation answers each line as if it were given the messages so far") {
  const Arguments common = with("llama") + Arguments{"-n", "6", "--json"};
  const std::vector<Json> turns = run(common + Arguments{"-i"}, "Hi\r\n\nAnd?\n/clear\nHi").lines();
  REQUIRE(turns.size() == 3);
  const Json messages{{{"role", "user"}, {"content", "Hi"}},
                      {{"role", "assistant"}, {"content", turns[0]["text"]}},
                      {{"role", "user"}, {"content", "And?"}}};
  CHECK(turns[1] == run(common + Arguments{"--messages", "-"}, messages.dump()).json());
  CHECK(turns[2] == turns[0]);
}

TEST_CASE("a dump changes no text, and holds a causal row for every token") {
  const TempFolder folder;
  const Arguments common =
      with("llama") + Arguments{"-p", "ab ab ab ab", "-n", "70", "--ignore-eos", "--json"};
  const Json result = run(common).json();
  const Outcome outcome =
      run(common + Arguments{"--dump-attention", folder / "new/a.json", "--heads", "1-2.4"});
  CHECK(outcome.json() == result);
  CHECK_THAT(outcome.err, mentions("70 generated tokens"));
  const Json dump = read_json(folder / "new/a.json");
  const size_t tokens = result["prompt_tokens"].get<size_t>() + 70;
  REQUIRE(dump["attention"][1][0].size() == tokens);
  for (size_t query = 0; query < tokens; ++query) {
    const std::vector<double> row = dump["attention"][1][0][query];
    const auto past = row.begin() + static_cast<ptrdiff_t>(query) + 1;
    CHECK(std::accumulate(row.begin(), past, 0.0) == Approx(1));
    CHECK(std::accumulate(past, row.end(), 0.0) == 0);
  }
}

TEST_CASE("every row of every head sums to 1, in each family and precision") {
  const TempFolder folder;
  const std::string family = GENERATE("gpt2", "gemma3", "qwen3");
  run({"convert", "-m", fixture(family), "-o", folder / "m.bin"}).text();
  for (const std::string model : {fixture(family), folder / "m.bin"}) {
    const Json dump =
        run({"-m", model, "-p", "a", "-n", "70", "--temp", "1", "--ignore-eos", "--dump-attention", "-"})
            .json();
    double worst = 0;
    for (const Json& layer : dump["attention"]) {
      for (const Json& head : layer) {
        for (const std::vector<double> row : head)
          worst = std::max(worst, std::abs(std::reduce(row.begin(), row.end()) - 1));
      }
    }
    CHECK(worst < 1e-5);
  }
}

TEST_CASE("half a character leaves the result and the dump valid JSON") {
  const TempFolder folder;
  const std::string lead =
      run(Arguments{"tokenize", "-p", "歪", "--json"} + with("gpt2")).json()["token_ids"][0].dump();
  const Arguments options{
      "-p", "a", "-n", "1", "--json", "--logit-bias", lead + "=100", "--dump-attention", folder / "a.json"};
  CHECK(run(with("gpt2") + options).json()["text"] == "\uFFFD");
  CHECK(read_json(folder / "a.json")["tokens"] == Json{"a", "<0xE6>"});
}

TEST_CASE("a dump does not replace the file on stdin") {
  const TempFolder folder;
  const std::string prompt = folder.write("p.json", "Hi");
  CHECK(run_in_shell(R"("$0" --dump-attention "$1" < "$1")", {prompt}).status == 2);
  CHECK(read_bytes(prompt) == "Hi");
}

TEST_CASE("a file past a limit is refused by the limit's name") {
  const TempFolder folder;
  const auto with_size = [&](const char* name, size_t mebibytes) {
    std::filesystem::resize_file(folder.write(name, "["), mebibytes << 20);
    return folder / name;
  };
  CHECK_THAT(run({"-f", with_size("p.txt", 65)}).err, mentions("limit of 64 MiB"));
  CHECK_THAT(run({"--messages", with_size("m.json", 65)}).err, mentions("limit of 64 MiB"));
  CHECK_THAT(run({"-p", "a", "-m", with_size("model/config.json", 257).parent_path()}).err,
             mentions("limit of 256 MiB"));
}

TEST_CASE("a failure gets its status and its cause, and leaves no file") {
  const TempFolder folder;
  const std::string model = folder / "m.bin";
  run(Arguments{"convert", "--precision", "exact", "-o", model} + with("gpt2")).text();
  const std::string bytes = read_bytes(model);
  std::string damaged = bytes;
  damaged[bytes.size() / 2] ^= 1;
  const std::string prompt = folder.write("p.json", "Hi");
  const std::string out = folder / "out.json";

  const std::vector<std::tuple<Arguments, int, std::string>> cases{
      {{"-m", folder / "none.bin", "-p", "a"}, 1, "there is no model at"},
      {{"-m", folder.write("cut.bin", bytes.substr(0, bytes.size() - 1)), "-p", "a"}, 1, "cut short"},
      {{"info", "-m", folder.write("damaged.bin", damaged)}, 1, "is damaged"},
      {{"-m", model, "-p", std::string(600, '~'), "--dump-attention", out},
       1,
       "600 tokens, but the model's context holds 512"},
      {{"-m", model, "--prompt-ids", "307"}, 1, "307"},
      {{"-m", model, "-p", "a", "--dump-attention", out, "--heads", "9.0"}, 2, "--heads"},
      {{"-m", model, "-p", "a", "--dump-attention", out, "--max-dump-size", "1.5kB"}, 2, "--queries"},
      {{"-m", model, "-f", prompt, "--dump-attention", prompt}, 2, "p.json"},
      {{"convert", "-m", model, "-o", model}, 2, "m.bin"},
      {{"score", "-m", model, "--text-file", prompt, "--window", "513"}, 2, "context holds 512"},
      {{"bench", "-m", model, "--depth", "500"}, 1, "628 tokens"},
  };
  for (const auto& [arguments, status, cause] : cases) {
    const Outcome outcome = run(arguments);
    CHECK_THAT(outcome.err, mentions(cause));
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
  }
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 4);
  CHECK(read_bytes(model) == bytes);
}

TEST_CASE("a closed pipe ends the run quietly, and a full disk loudly") {
  const Arguments endless = with("gpt2") + Arguments{"-p", "a", "--temp", "1", "--samples", "60000"};
  const Outcome piped = run_in_shell(R"("$0" "$@" | head -c 1; exit "${PIPESTATUS[0]}")", endless);
  CHECK(piped.status == 141);
  CHECK(piped.err.empty());
  const Outcome full = run_in_shell(R"("$0" "$@" >/dev/full)", endless);
  CHECK(full.status == 1);
  CHECK_THAT(full.err, mentions("cannot write stdout"));
}

TEST_CASE("every listed CPU target can be forced, and gives the same bytes") {
  const Arguments common = with("qwen3") + Arguments{"-p", "Hello", "-n", "8", "--json", "--logprobs", "2"};
  const Json targets = run(Arguments{"info", "--json"} + with("qwen3")).json()["cpu_targets"];
  CHECK(targets.back() == "portable");
  const auto forced = [&](const std::string& target) {
    return Process(Arguments{"env", "ATTN_RUN_CPU=" + target, program()} + common).wait();
  };
  for (const Json& target : targets) CHECK(forced(target).text() == run(common).text());
  CHECK_THAT(forced("abacus").err, mentions("portable"));
}

TEST_CASE("bench gives both rates") {
  const Json rates = run(Arguments{"bench", "--json", "--batch", "3", "--prefill", "200", "--depth", "300",
                                   "--decode", "4"} +
                         with("gpt2"))
                         .json();
  CHECK(rates["prefill_tokens_per_s"] > 0);
  CHECK(rates["decode_tokens_per_s"] > 0);
}
