#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/memory.h"
#include "attn_run/base/output_file.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace std::string_literals;
namespace fs = std::filesystem;

namespace {

long entries_in(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

void check_paths(const std::vector<fs::path>& outputs, const std::vector<fs::path>& inputs) {
  check_outputs(outputs, inputs);
}

}  // namespace

TEST_CASE("an output appears whole on commit, in folders made for it") {
  const test::TempFolder folder;
  OutputFile out(folder / "a/b/out.txt");
  out.write("one ");
  out.write("two");
  CHECK_FALSE(fs::exists(folder / "a/b/out.txt"));
  out.commit();
  CHECK(out.size() == 7);
  CHECK(read_bytes(folder / "a/b/out.txt") == "one two");
  CHECK(entries_in(folder / "a/b") == 1);
}

TEST_CASE("an abandoned output leaves the old file and nothing else") {
  const test::TempFolder folder;
  const fs::path path = folder.write("out.txt", "old");
  OutputFile(path).write("new");
  CHECK(read_bytes(path) == "old");
  CHECK(entries_in(folder.path()) == 1);
}

TEST_CASE("a replaced file keeps its permissions") {
  const test::TempFolder folder;
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder.write("out.txt", "old"), secret);
  CHECK(fs::status(folder.write("out.txt", "new")).permissions() == secret);
}

TEST_CASE("an output is written through a link, whether or not its target exists") {
  const test::TempFolder folder;
  fs::create_symlink("target", folder / "link");
  for (const char* text : {"first", "second"}) {
    folder.write("link", text);
    CHECK(fs::is_symlink(folder / "link"));
    CHECK(read_bytes(folder / "target") == text);
  }
}

TEST_CASE("a pipe is written directly") {
  const test::TempFolder folder;
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  Descriptor reader(folder / "pipe", O_RDONLY | O_NONBLOCK);
  folder.write("pipe", "hello");
  std::array<char, 16> buffer;
  CHECK(std::string(buffer.data(), reader.read(buffer)) == "hello");
  CHECK(fs::is_fifo(folder / "pipe"));
  CHECK_THROWS_WITH(MappedFile(folder / "pipe"), mentions("not a regular file"));
}

TEST_CASE("an output named by an open descriptor, as /dev/stdout is, adds to what is there") {
  const test::TempFolder folder;
  Descriptor log(folder.write("log", "before "), O_WRONLY | O_APPEND);
  OutputFile out(fmt::format("/dev/fd/{}", log.number()));
  out.write("result");
  out.commit();
  log.write(" after");
  CHECK(read_bytes(folder / "log") == "before result after");
  CHECK_THROWS_WITH(check_paths({fmt::format("/dev/fd/{}", log.number())}, {folder / "log"}),
                    mentions("also an input"));
}

TEST_CASE("an output that cannot be written is named with the cause") {
  const test::TempFolder folder;
  folder.write("file", "");
  CHECK_THROWS_WITH(OutputFile("/dev/full").write("x"), "cannot write /dev/full: No space left on device");
  CHECK_THROWS_WITH(OutputFile(folder.path()), mentions("Is a directory"));
  CHECK_THROWS_WITH(OutputFile(folder / "new/"), mentions("needs a file name"));
  CHECK_THROWS_WITH(OutputFile(folder / "file/out"), mentions("cannot make the folder"));
}

TEST_CASE("an output may not be an input or another output, under any name") {
  const test::TempFolder folder;
  const fs::path input = folder.write("in", "");
  fs::create_symlink("in", folder / "soft");
  fs::create_hard_link(input, folder / "hard");
  for (const char* name : {"in", "./in", "new/../in", "soft", "hard"}) {
    CHECK_THROWS_WITH(check_paths({folder / name}, {input}), mentions("also an input"));
  }
  CHECK_THROWS_WITH(check_paths({folder / "out", folder / "./out"}, {}), mentions("output twice"));
  CHECK_THROWS_WITH(check_paths({"-", "-"}, {}), mentions("output twice"));
  CHECK_NOTHROW(check_paths({folder / "out", "-"}, {input, "-"}));
}

TEST_CASE("text loses its BOM, and bytes lose nothing") {
  const test::TempFolder folder;
  const std::string body = std::string(100000, 'x') + "\r\n\0é"s;
  const fs::path path = folder.write("text", "\xEF\xBB\xBF" + body);
  CHECK(read_text(path) == body);
  CHECK(read_bytes(path) == "\xEF\xBB\xBF" + body);
  CHECK(read_text(folder.write("empty", "")).empty());
  CHECK(MappedFile(folder / "empty").bytes().empty());
}

TEST_CASE("an input that cannot be read is named with the cause") {
  const test::TempFolder folder;
  CHECK_THROWS_WITH(read_bytes(folder / "absent"), mentions("absent: No such file"));
  CHECK_THROWS_WITH(read_bytes(folder.path()), mentions("Is a directory"));
  CHECK_THROWS_WITH(read_text(folder.write("latin", "caf\xE9")),
                    mentions("latin: the text is not UTF-8: byte 4 is 0xE9"));
  CHECK_THROWS_WITH(read_text(folder.write("wide", "\xFF\xFEh\0"s)), mentions("UTF-16"));
}

TEST_CASE("an input may reach its limit but not pass it, even if it has no end") {
  const test::TempFolder folder;
  const size_t limit = 1 << 20;
  CHECK(read_bytes(folder.write("full", std::string(limit, 'x')), limit).size() == limit);
  CHECK_THROWS_WITH(read_bytes(folder.write("over", std::string(limit + 1, 'x')), limit),
                    mentions("over is larger than the limit of 1 MiB"));
  CHECK_THROWS_WITH(read_bytes("/dev/zero", limit), mentions("limit of 1 MiB"));
}
