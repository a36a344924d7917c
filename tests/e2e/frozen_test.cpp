// Files that a release wrote, in tests/frozen, still open and mean the same.
#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

std::string frozen(const std::string& name) { return source_path("tests/frozen/0.1") / name; }

// Runs `command` on an output file that holds `start`, and returns what it then holds.
std::string resumed(const Arguments& command, std::string_view start) {
  const TempFolder folder;
  const std::string output = folder.write("out.jsonl", start);
  run(command + Arguments{"-t", "1", "-o", output}).text();
  return read_bytes(output);
}

}  // namespace

TEST_CASE("a released m.bin opens, verifies and scores as it did") {
  const auto [name, hash] = GENERATE(table<std::string, std::string>({{"exact", "444666ac4a4528b0"},
                                                                      {"q8", "01a7667af158528a"},
                                                                      {"q4", "fd74c2ef6a69e9af"},
                                                                      {"mixed", "a2906954acff4308"}}));
  CAPTURE(name);
  const std::string model = frozen(name + ".bin");
  const Json facts = run({"info", "-m", model, "--json"}).json();
  CHECK(facts["hash"] == hash);
  for (const std::string target : facts["cpu_targets"]) {
    CAPTURE(target);
    CHECK(run_in_shell(R"(ATTN_RUN_CPU=$1 "$0" score -t 1 -m "$2" --input "$3")",
                       {target, model, frozen("texts.jsonl")})
              .text() == read_bytes(frozen(name + ".scores.jsonl")));
  }
}

TEST_CASE("released result files resume to the bytes of the release's unbroken run") {
  const std::string name = GENERATE("mixed", "folder");
  const std::string model = frozen(name == "folder" ? name : name + ".bin");
  const Arguments requests{"batch", "-m", model, "--input", frozen("requests.jsonl"), "--seed", "7"};
  CHECK(resumed(requests, read_bytes(frozen(name + ".unfinished.jsonl"))) ==
        read_bytes(frozen(name + ".results.jsonl")));

  const Arguments labels{
      "batch", "-m",       model,     "--input", frozen("table.csv"), "-p", "Ticket: {{ text }}", "--choice",
      "Bug",   "--choice", "Billing", "--keep",  "customer"};
  const Arguments scores{"score", "-m", model, "--input", frozen("texts.jsonl")};
  for (const auto& [command, kind] :
       {std::pair{requests, ".results.jsonl"}, {labels, ".labels.jsonl"}, {scores, ".scores.jsonl"}}) {
    CAPTURE(name, kind);
    const std::string whole = read_bytes(frozen(name + kind));
    CHECK(resumed(command, whole) == whole);
    CHECK(resumed(command, whole.substr(0, whole.find('\n') + 1)) == whole);
  }
}

TEST_CASE("a dump is still written as the release wrote it") {
  const Arguments dump{"-m", frozen("q8.bin"), "-p", "The cat sat", "-n", "2", "--heads", "0-1.0-1"};
  const TempFolder folder;
  run(dump + Arguments{"-t", "1", "--dump-attention", folder / "a.json"}).text();
  CHECK(read_json(folder / "a.json") == read_json(frozen("dump.json")));
}
