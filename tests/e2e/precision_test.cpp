#include <algorithm>
#include <deque>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/environment.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

struct OwnCache {
  OwnCache() { environment.set("ATTN_RUN_CACHE", cache); }

  std::vector<std::filesystem::path> cached() const {
    return {std::filesystem::directory_iterator(cache), {}};
  }

  TempFolder folder;
  std::filesystem::path cache = folder / "cache";
  Environment environment;
  Arguments model{"-m", fixture("gpt2"), "-t", "1"};
  Arguments question{"-p", "Hello", "-n", "4", "--logprobs", "2", "--json"};
};

}  // namespace

TEST_CASE_METHOD(OwnCache, "--precision converts once, to convert's file, for every command") {
  const std::string precision = GENERATE("q8", "q4");
  const Arguments cached_model = model + Arguments{"--precision", precision};
  const Arguments file{"-m", folder / "m.bin", "-t", "1"};
  run(Arguments{"convert", "-o", folder / "m.bin"} + cached_model).text();

  const Outcome first = run(cached_model + question);
  CHECK(first.text() == run(file + question).text());
  CHECK_THAT(first.err, mentions("converting gpt2 to " + precision));
  REQUIRE(cached().size() == 1);
  CHECK(read_bytes(cached().front()) == read_bytes(folder / "m.bin"));

  const std::string text = folder.write("text.txt", "The ferry left at dawn.\n");
  for (const Arguments& command :
       {Arguments{"batch", "--input", text, "-n", "3"}, Arguments{"score", "--text-file", text}}) {
    const Outcome later = run(command + cached_model);
    CHECK(later.text() == run(command + file).text());
    CHECK_THAT(later.err, !mentions("converting"));
  }
  const Json facts = run(Arguments{"info", "--json"} + cached_model).json();
  CHECK(facts["model"] == "gpt2");
  CHECK(facts["precision"] == precision);
}

TEST_CASE_METHOD(OwnCache, "processes that share a cache convert a model once between them") {
  std::deque<Process> processes;
  for (int i = 0; i < 3; ++i)
    processes.emplace_back(Arguments{program(), "--precision", "q8"} + model + question);
  std::vector<std::string> answers;
  size_t conversions = 0;
  for (Process& process : processes) {
    const Outcome outcome = process.wait();
    answers.push_back(outcome.text());
    conversions += outcome.err.find("converting gpt2") != std::string::npos ? 1 : 0;
  }
  CHECK(std::ranges::count(answers, answers.front()) == 3);
  CHECK(conversions == 1);
  CHECK(cached().size() == 1);
}

TEST_CASE_METHOD(OwnCache,
                 "a conversion that is killed as it writes leaves no model, and the next run converts") {
  const Arguments command = Arguments{"--precision", "q8"} + model + question;
  CHECK(run_in_shell(R"(ulimit -c 0 -f 64; "$0" "$@")", command).status != 0);
  CHECK(std::ranges::count(cached(), ".bin", &std::filesystem::path::extension) == 0);
  CHECK_THAT(run(command).err, mentions("converting gpt2"));
}

TEST_CASE_METHOD(OwnCache, "an m.bin runs in no precision but its own") {
  const Arguments file = Arguments{"-m", source_path("tests/frozen/0.1/q8.bin"), "-t", "1"} + question;
  CHECK(run(file + Arguments{"--precision", "q8"}).text() == run(file).text());
  for (const char* other : {"exact", "q4"}) {
    const Outcome outcome = run(file + Arguments{"--precision", other});
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions("is already q8"));
  }
  CHECK(!exists(cache));
}
