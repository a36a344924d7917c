// File systems on which locks or links do not work.
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <latch>

#include "mock_hub.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;
namespace fs = std::filesystem;

namespace {

enum class Locks { work, exclude_nobody, unsupported };
std::atomic<Locks> locks = Locks::work;

}  // namespace

// Takes the place of the C library's, in this program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int flock(int descriptor, int operation) noexcept {
  if (locks == Locks::work) return static_cast<int>(syscall(SYS_flock, descriptor, operation));
  errno = ENOSYS;
  return locks == Locks::unsupported ? -1 : 0;
}

TEST_CASE_METHOD(MockHub, "four downloads at once all succeed, though locks do nothing") {
  locks = GENERATE(Locks::exclude_nobody, Locks::unsupported);
  settings.uses_links = GENERATE(true, false);
  // Each reports its end before it checks and renames its file, so all four are under way at once.
  std::latch under_way(4);
  const auto download = [&] {
    bool has_waited = false;
    HubRepo repo = open("org/name", false, [&](std::string_view, uint64_t, uint64_t) {
      if (!std::exchange(has_waited, true)) under_way.arrive_and_wait();
    });
    return read_bytes(repo.fetch("weights").value());
  };
  std::vector<std::future<std::string>> downloads(4);
  for (auto& one : downloads) one = std::async(std::launch::async, download);
  for (auto& one : downloads) CHECK(one.get() == weights);
  locks = Locks::work;
  for (const fs::path& file : fs::directory_iterator(folder / "blobs"))
    CHECK(file.filename() == weights_etag);
}

TEST_CASE_METHOD(MockHub, "a lock file is the group's to use, whatever the umask") {
  const mode_t earlier = umask(077);
  CHECK(content_of("config.json") == config);
  umask(earlier);
  CHECK(fs::status(cache / ".locks/models--org--name" / (config_etag + ".lock")).permissions() ==
        fs::perms{0664});
}

TEST_CASE_METHOD(MockHub, "without links, a snapshot holds the file itself, and other snapshots stay whole") {
  const fs::path linked = open().fetch("weights").value();
  settings.uses_links = false;
  commit = std::string(40, '2');
  HubRepo newer = open("org/name", true);
  for (const char* file : {"weights", "config.json"}) CHECK_FALSE(fs::is_symlink(newer.fetch(file).value()));
  CHECK(content_of("weights") == weights);
  CHECK(content_of("config.json") == config);
  CHECK(read_bytes(linked) == weights);
}
