#include "attn_run/base/machine.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <thread>
#include <vector>

#include "attn_run/base/error.h"
#include "support/catch.h"
#include "support/environment.h"
#include "support/files.h"

using namespace attn_run;

namespace {

// While it is not empty, the kernel seems to have 4,096 CPUs, and to allow these.
std::vector<size_t> pretended_cpus;

// Stands in for /proc and /sys. With no topology in it, each allowed CPU counts as a core.
struct FakeMachine {
  FakeMachine() {
    environment.unset("OMP_NUM_THREADS");
    sched_getaffinity(0, sizeof allowed, &allowed);
    cpus = static_cast<size_t>(CPU_COUNT(&allowed));
    root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 1000 kB\nMemAvailable:    8000 kB\n");
  }

  FakeMachine(const FakeMachine&) = delete;
  FakeMachine& operator=(const FakeMachine&) = delete;
  ~FakeMachine() { pretended_cpus.clear(); }

  size_t threads() const { return default_thread_count(root.path()); }
  uint64_t memory() const { return available_memory(root.path()); }

  test::TempFolder root;
  test::Environment environment;
  cpu_set_t allowed{};
  size_t cpus = 0;
};

}  // namespace

// Takes the place of the C library's, in this program.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t* set) noexcept {
  std::memset(set, 0, bytes);
  if (pretended_cpus.empty()) return syscall(SYS_sched_getaffinity, process, bytes, set) < 0 ? -1 : 0;
  for (const size_t cpu : pretended_cpus) CPU_SET_S(cpu, bytes, set);
  errno = EINVAL;
  return bytes < 4096 / 8 ? -1 : 0;
}

TEST_CASE_METHOD(FakeMachine, "a machine may have more than 1,024 CPUs") {
  pretended_cpus = {3, 1023, 1024, 4095};
  CHECK(threads() == 4);
}

TEST_CASE_METHOD(FakeMachine, "efficiency cores count only if no other core is allowed") {
  root.write("sys/devices/cpu_atom/cpus", "2-4,7\n");
  pretended_cpus = {0, 1, 2, 3, 4, 5, 7};
  CHECK(threads() == 3);
  pretended_cpus = {4, 7};
  CHECK(threads() == 2);
}

TEST_CASE_METHOD(FakeMachine, "a CPU quota limits the threads, rounded down") {
  SECTION("cgroup 2, with the quota on an ancestor") {
    root.write("proc/self/cgroup", "0::/job/step\n");
    root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    CHECK(threads() == cpus);
    for (const char* quota : {"150000 100000\n", "100000 100000\n", "5000 100000\n"}) {
      root.write("sys/fs/cgroup/job/cpu.max", quota);
      CHECK(threads() == 1);
    }
    root.write("sys/fs/cgroup/job/cpu.max", "100000 50000\n");
    CHECK(threads() == std::min<size_t>(cpus, 2));
  }
  SECTION("cgroup 1, in a container that sees only its own folder") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    root.write("sys/fs/cgroup/cpu/other/cpu.max", "100000 100000\n");
    CHECK(threads() == cpus);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
    CHECK(threads() == 1);
  }
}

TEST_CASE_METHOD(FakeMachine, "hyperthreads of one core count once") {
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    root.write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-1023\n");
  }
  CHECK(threads() == 1);
}

TEST_CASE_METHOD(FakeMachine, "affinity limits the threads") {
  size_t pinned = 0;
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) == 0) pinned = threads();
  }).join();
  CHECK(pinned == 1);
}

TEST_CASE_METHOD(FakeMachine, "OMP_NUM_THREADS is obeyed if it is a count") {
  environment.set("OMP_NUM_THREADS", "37,2");
  CHECK(threads() == 37);
  environment.set("OMP_NUM_THREADS", "many");
  CHECK(threads() == cpus);
}

TEST_CASE_METHOD(FakeMachine, "available memory is the least that the machine and the cgroups leave") {
  CHECK(memory() == 8000 * 1024);
  SECTION("cgroup 2") {
    root.write("proc/self/cgroup", "0::/job\n");
    root.write("sys/fs/cgroup/memory.max", "max\n");
    root.write("sys/fs/cgroup/job/memory.max", "5000\n");
    root.write("sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\n");
    CHECK(memory() == 4000);
    root.write("sys/fs/cgroup/job/memory.high", "3500\n");
    CHECK(memory() == 2500);
    root.write("sys/fs/cgroup/job/memory.stat", "anon 6000\n");
    CHECK(memory() == 0);
  }
  SECTION("cgroup 1") {
    root.write("proc/self/cgroup", "3:memory:/job\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
    root.write("sys/fs/cgroup/memory/job/memory.stat", "rss 1\ntotal_rss 2000\n");
    CHECK(memory() == 3000);
  }
}
