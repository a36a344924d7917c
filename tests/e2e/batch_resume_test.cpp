#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/hash.h"
#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

struct Files {
  explicit Files(size_t count)
      : requests(mixed_requests(count)), unbroken(run(batch_of("gpt2"), requests).out) {}

  Arguments command(const Arguments& more = {}) const {
    return batch_of("gpt2", Arguments{"--input", input, "--output", output} + more);
  }

  std::string written() const { return read_bytes(output); }

  void check_that_it_resumes() const {
    CHECK(run(command()).status == 3);
    CHECK(written() == unbroken);
  }

  void check_refused(const Arguments& more, const std::string& cause) const {
    const std::string before = written();
    const Outcome outcome = run(command(more));
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions(cause));
    CHECK(written() == before);
  }

  TempFolder folder;
  std::string requests;
  std::string unbroken;
  std::filesystem::path input = folder.write("in.jsonl", requests);
  std::filesystem::path output = folder / "out.jsonl";
};

void wait_for_size(const std::filesystem::path& file, uint64_t bytes) {
  for (int tries = 0; !exists(file) || file_size(file) < bytes; ++tries) {
    REQUIRE(tries < 600'000);
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

TEST_CASE("a run that is killed at seeded moments ends with the bytes of an unbroken one") {
  const Files files(300);
  // Its input stays open, so that it is still there to be killed however fast it is.
  const auto pipe = files.folder / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  constexpr uint64_t rounds = 9;
  const uint64_t stretch = files.unbroken.size() / (rounds + 1);
  for (uint64_t round = 0; round < rounds; ++round) {
    const int signal = std::array{SIGKILL, SIGINT, SIGTERM}[round % 3];
    Descriptor feed(pipe, O_RDWR);
    feed.write(files.requests);
    const uint64_t before = exists(files.output) ? file_size(files.output) : 0;
    if (before == files.unbroken.size()) break;
    Process process(Arguments{program()} + files.command({"--input", pipe, "--batch-size", "4"}));
    wait_for_size(files.output, std::max(before, round * stretch + random_bits(1, round) % stretch) + 1);
    process.signal(signal);
    CHECK(process.wait().status == 128 + signal);
    CHECK(files.unbroken.starts_with(files.written()));
    if (signal != SIGKILL) CHECK(files.written().ends_with('\n'));
  }
  files.check_that_it_resumes();
}

TEST_CASE("a file that is torn at any byte is mended") {
  const Files files(8);
  for (uint64_t i = 0; i < 25; ++i) {
    const size_t cut = i == 0 ? files.unbroken.size() - 1 : random_bits(2, i) % files.unbroken.size();
    files.folder.write("out.jsonl", files.unbroken.substr(0, cut) + std::string(i % 5 == 1 ? 100 : 0, '\0'));
    files.check_that_it_resumes();
  }
}

TEST_CASE("a full disk stops the run with whole lines, and it resumes") {
  const Files files(30);
  for (const char* kibibytes : {"1", "3", "7"}) {
    const Outcome outcome =
        run_in_shell(R"(ulimit -f "$1"; shift; exec "$0" "$@")", Arguments{kibibytes} + files.command());
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions("cannot write " + files.output.string()));
    CHECK((files.unbroken.starts_with(files.written()) && files.written().ends_with('\n')));
  }
  files.check_that_it_resumes();
  CHECK_THAT(run(files.command({"--output", "/dev/full"})).err, mentions("No space left"));
}

TEST_CASE("a cache that holds nothing stops the run, and fails no line") {
  const Files files(8);
  const Outcome outcome = run(files.command({"--cache-size", "1kB"}));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, mentions("--cache-size"));
  files.check_that_it_resumes();
}

TEST_CASE("a trial, a grown input and a finished file all resume") {
  const Files files(9);
  files.folder.write("in.jsonl", mixed_requests(4));
  CHECK(run(files.command({"--limit", "2"})).status == 0);
  CHECK(std::ranges::count(files.written(), '\n') == 3);
  CHECK(run(files.command()).status == 0);
  files.folder.write("in.jsonl", files.requests);
  files.check_that_it_resumes();
  CHECK(run(files.command({"--limit", "2"})).status == 0);
  CHECK(run(files.command({"--split"})).out.empty());
  files.check_that_it_resumes();
}

TEST_CASE("any other difference is refused by name, and changes nothing") {
  const Files files(8);
  files.folder.write("out.jsonl", files.unbroken.substr(0, files.unbroken.size() - 9));
  files.check_refused({"-m", fixture("llama")}, "another model");
  files.check_refused({"--seed", "1"}, "--seed (now 1)");
  files.check_refused({"--stop", "x"}, "--stop");
  files.check_refused({"--ablate", "0.0"}, "--ablate");
  files.check_refused({"--dump-attention", files.folder / "{id}.json"}, "--dump-attention");
  files.check_refused({"--seed", "1", "-n", "3"}, "other settings");
  files.check_refused({"--shard", "0/2"}, "--shard");
  files.check_refused({"--input", files.folder.write("short.jsonl", mixed_requests(7))}, "ends before it");
  std::string edited = files.requests;
  edited.replace(edited.rfind("Shared"), 1, "s");
  files.check_refused({"--input", files.folder.write("edited.jsonl", edited)},
                      "another request than the input's line 8");

  std::string damaged = files.unbroken;
  damaged.erase(damaged.find("\"seed\""), 1);
  for (const std::string& content :
       {damaged, std::string("My notes"), std::string("{\"a\":1}\n"), std::string("\n")}) {
    files.folder.write("out.jsonl", content);
    files.check_refused({}, "its line 1 is");
  }
}

TEST_CASE("--overwrite starts again, but only once model and input have opened") {
  const Files files(8);
  files.folder.write("out.jsonl", "old");
  files.check_refused({"--overwrite", "-m", files.folder / "missing.bin"}, "missing.bin");
  files.check_refused({"--overwrite", "--input", files.folder / "missing.jsonl"}, "missing.jsonl");
  files.check_refused({"--overwrite", "--input", files.folder.write("a.csv", "a,b\n1,2\n")},
                      "no column prompt");
  CHECK(run(files.command({"--overwrite", "--output", files.input})).status == 2);
  CHECK(run_in_shell(R"(timeout 60 "$0" "${@:2}" --input "$1" >> "$1")",
                     Arguments{files.input} + batch_of("gpt2"))
            .status == 2);
  CHECK(run(files.command({"--overwrite"})).status == 3);
  CHECK(files.written() == files.unbroken);
}

TEST_CASE("a run holds the lock on its file, and a second run keeps out") {
  const Files files(8);
  const auto pipe = files.folder / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  Descriptor feed(pipe, O_RDWR);
  feed.write(mixed_requests(1));
  Process first(Arguments{program()} + files.command({"--input", pipe}));
  wait_for_size(files.output, files.unbroken.find('\n') + 1);
  files.check_refused({}, "another run");
  files.check_refused({"--overwrite"}, "another run");
  first.signal(SIGKILL);
  first.wait();
  files.check_that_it_resumes();
}

TEST_CASE("the rows before a fault in the input are answered") {
  const TempFolder folder;
  const Outcome outcome =
      run(batch_of("gpt2", {"-n", "2", "--input", folder.write("a.csv", "prompt\na\nb\n\"c\n")}));
  CHECK(outcome.status == 1);
  CHECK(results(outcome).size() == 2);
  CHECK_THAT(outcome.err, mentions("line 4"));
}

TEST_CASE("--overwrite keeps the old results when a late first row shows the settings to be wrong") {
  const TempFolder folder;
  const std::string results = folder.write("out.jsonl", "old\n");
  const std::string script =
      R"((sleep 0.2; echo '{"prompt": "a"}') | "$0" batch -m "$1" -o "$2" --overwrite --samples 3)";
  CHECK(run_in_shell(script, {fixture("gpt2"), results}).status == 2);
  CHECK(read_bytes(results) == "old\n");
}
