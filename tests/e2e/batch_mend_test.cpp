// Running a batch again, after its failed rows or a setting were mended.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "attn_run/base/descriptor.h"
#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

namespace fs = std::filesystem;

const std::string good_row = R"({"prompt":"a"})";
const std::string broken_row = R"({"prompt":a})";
const std::string short_json = R"({"prompt":"a","json_schema":{"const":1}})";
const std::string long_json = R"({"prompt":"a","json_schema":{"const":"##########"}})";

struct Rerun {
  void set_rows(const std::vector<std::string>& rows) const {
    std::string text;
    for (const std::string& row : rows) text += row + "\n";
    folder.write("in.jsonl", text);
  }

  Arguments command(const Arguments& more = {}) const {
    return batch_of("gpt2", Arguments{"-n", "4", "--ignore-eos", "--input", folder / "in.jsonl"} + more);
  }

  Outcome resume(const Arguments& more = {}) const { return run(command(more + Arguments{"-o", output})); }

  // It ends with the bytes of one run from the start, and so many lines did not run again.
  void check_mends(size_t kept, const Arguments& more = {}) const {
    const Outcome outcome = resume(more);
    const Outcome unbroken = run(command(more));
    CAPTURE(outcome.err);
    CHECK(outcome.status == unbroken.status);
    CHECK(read_bytes(output) == unbroken.out);
    CHECK_THAT(outcome.err, mentions(kept > 0 ? fmt::format("({} from before)", kept) : "failed in"));
  }

  void check_refused(const Arguments& more, const std::string& cause) const {
    const std::string before = read_bytes(output);
    const Outcome outcome = resume(more);
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions(cause));
    CHECK(read_bytes(output) == before);
    CHECK(!has_draft());
  }

  bool has_draft() const {
    return std::ranges::any_of(fs::directory_iterator(output.parent_path()),
                               [](const auto& entry) { return entry.path().extension() == ".part"; });
  }

  TempFolder folder;
  fs::path output = folder / "out.jsonl";
};

}  // namespace

TEST_CASE("a mended row runs again, with more or fewer samples, and good lines stay") {
  const std::string three = R"({"prompt":"b","samples":3,"temperature":1})";
  const std::string three_bad = R"({"prompt":"b","samples":3,"top_p":7})";
  const Rerun files;
  files.set_rows({broken_row, good_row, broken_row, three_bad, broken_row, good_row, three_bad, broken_row});
  CHECK(files.resume().status == 3);
  fs::permissions(files.output, fs::perms::owner_read | fs::perms::owner_write);
  files.check_mends(2);
  files.set_rows({three, good_row, three, good_row, three, good_row, broken_row, broken_row, good_row});
  files.check_mends(2);
  files.set_rows({three, good_row, three, good_row, three, good_row, good_row, good_row, good_row});
  files.check_mends(13);
  CHECK(fs::status(files.output).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
}

TEST_CASE("a failed last row may be deleted, but a good row may not be changed beside a mended one") {
  const Rerun files;
  files.set_rows({broken_row, good_row, broken_row});
  files.resume();
  files.set_rows({good_row, R"({"prompt":"b"})", broken_row});
  files.check_refused({}, "its line 2 answers another request");
  files.set_rows({good_row, good_row});
  files.check_mends(1);
}

TEST_CASE("a row that is mended for one failed sample gets all its samples anew") {
  const std::string row =
      R"({"prompt":"a","samples":8,"temperature":1000,"json_schema":{"enum":[1,"##########"]})";
  const Rerun files;
  files.set_rows({row + "}", good_row});
  files.resume();
  const auto lines = results({.out = read_bytes(files.output)});
  const auto failed = std::ranges::count_if(lines, [](const Json& line) { return line.contains("error"); });
  REQUIRE((failed > 0 && failed < 8));
  files.set_rows({row + R"(,"max_tokens":20})", good_row});
  files.check_mends(1);
}

TEST_CASE("raising -n as an error asks keeps just the lines that it cannot change") {
  const Rerun files;
  files.set_rows({short_json, good_row, long_json, R"({"prompt":"a","max_tokens":2})",
                  R"({"prompt":"a","choices":["x","y"]})", long_json});
  CHECK(files.resume().status == 3);
  files.check_refused({"-n", "2"}, "would cut it short");
  files.check_refused({"--seed", "1"}, "--seed");
  SECTION("at once") { files.check_mends(3, {"-n", "20"}); }
  SECTION("in two runs") {
    CHECK(files.resume({"-n", "20", "--limit", "3"}).status == 0);
    files.check_mends(5, {"-n", "20"});
  }
  files.check_refused({"-n", "30"}, "--max-tokens (now 30)");
}

TEST_CASE("adding --truncate mends long rows, and -n then changes how much is cut") {
  const auto row = [](size_t tokens) { return Json{{"prompt", std::string(tokens, '#')}}.dump(); };
  const Rerun files;
  files.set_rows({short_json, row(510), row(600), long_json,
                  Json{{"prompt", std::string(600, '#')}, {"json_schema", {{"const", 1}}}}.dump()});
  files.resume();
  files.check_mends(1, {"--truncate", "prompt"});
  files.check_mends(1, {"--truncate", "prompt", "-n", "20"});
}

TEST_CASE("shards and --split mend their files too") {
  const Rerun files;
  files.set_rows({broken_row, good_row, good_row, good_row});
  SECTION("a shard") {
    files.resume({"--shard", "0/2"});
    files.set_rows({good_row, good_row, good_row, good_row});
    files.check_mends(1, {"--shard", "0/2"});
  }
  SECTION("shards without the error that asks for a larger -n") {
    files.set_rows({short_json, long_json, good_row});
    files.resume({"--shard", "0/3"});
    files.check_mends(1, {"--shard", "0/3", "-n", "20"});
    files.resume({"--shard", "2/3", "--overwrite"});
    files.check_refused({"--shard", "2/3", "-n", "20"}, "--max-tokens (now 20)");
  }
  SECTION("split") {
    files.resume({"--limit", "2"});
    files.folder.write("out.jsonl", read_bytes(files.output) + R"({"id":3,"che)");
    files.set_rows({good_row, good_row, good_row, good_row});
    const Outcome work = files.resume({"--split"});
    CHECK(work.lines().size() == 2);
    const Outcome rest = run(files.command({"--input", "-", "--input-format", "split"}), work.out);
    CHECK(read_bytes(files.output) + rest.text() == run(files.command()).text());
  }
}

TEST_CASE("a run that is stopped while it mends loses no line") {
  const int signal = GENERATE(SIGKILL, SIGTERM);
  const Rerun files;
  files.set_rows({good_row, broken_row, good_row, broken_row, good_row});
  files.resume();
  const std::string before = read_bytes(files.output);

  const auto pipe = files.folder / "pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  Descriptor feed(pipe, O_RDWR);
  feed.write(good_row + "\n" + good_row + "\n");
  Process process(Arguments{program()} + files.command({"--input", pipe, "-o", files.output}));
  for (int tries = 0; !files.has_draft(); ++tries) {
    REQUIRE(tries < 60'000);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  CHECK_THAT(files.resume().err, mentions("another run"));
  process.signal(signal);
  CHECK(process.wait().status == 128 + signal);
  CHECK((read_bytes(files.output) == before) == (signal == SIGKILL));

  files.set_rows({good_row, good_row, good_row, good_row, good_row});
  files.check_mends(signal == SIGKILL ? 3 : 4);
  CHECK(!files.has_draft());
}

TEST_CASE("a file with failed lines says so again, even under -q") {
  const Rerun files;
  for (const std::string& row : {broken_row, long_json}) {
    files.set_rows({good_row, row});
    files.resume({"--overwrite"});
    const Outcome outcome = files.resume({"-q"});
    CHECK(outcome.status == 3);
    CHECK_THAT(outcome.err, mentions("1 of 2 lines failed. The first: line 2: "));
    CHECK_THAT(files.resume({"-q", "--split"}).err, mentions("The first: line 2: "));
  }
}

TEST_CASE("a run with --seed random resumes with the seed that it drew") {
  const Rerun files;
  files.set_rows({broken_row, good_row, good_row});
  const Arguments random{"-q", "--temperature", "1", "--seed", "random"};
  files.resume(random);
  const std::string whole = read_bytes(files.output);
  const size_t first = whole.find('\n') + 1;
  const std::string seed = parse_json(whole.substr(0, first)).at("run_seed").dump();
  for (const Arguments& options : {random, Arguments{"--temperature", "1", "--seed", seed}}) {
    files.folder.write("out.jsonl", whole.substr(0, first + 50));
    CHECK(files.resume(options).status == 3);
    CHECK(read_bytes(files.output) == whole);
  }
  files.resume(random + Arguments{"--overwrite"});
  CHECK(read_bytes(files.output) != whole);
  CHECK(files.resume(random + Arguments{"--split"}).status == 2);
}

TEST_CASE("dumps that were deleted are made again") {
  const Rerun files;
  files.set_rows({good_row, good_row, good_row});
  const Arguments dumps{"--dump-attention", files.folder / "{id}.npy"};
  const auto dump = files.folder / "2.npy";
  CHECK(files.resume(dumps).status == 0);
  const std::string before = read_bytes(dump);
  fs::remove(dump);
  CHECK_THAT(files.resume(dumps).err, mentions("(2 from before)"));
  CHECK(read_bytes(dump) == before);
  files.check_mends(3, dumps);
}
