#include "attn_run/base/machine.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace attn_run {
namespace {

namespace fs = std::filesystem;

// The number that follows `label` in a file; with no label, the file's first word. "max" and -1 are none.
std::optional<uint64_t> number_in(const fs::path& path, const std::string& label = "") {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  int64_t number = 0;
  return file >> number && number >= 0 ? std::optional<uint64_t>(number) : std::nullopt;
}

// The folders of this process's cgroup and of its ancestors, in version 2 and in version 1's `controller`.
std::vector<fs::path> cgroups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, path;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, path);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

size_t physical_cores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::set<uint64_t> first_siblings;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    first_siblings.insert(number_in(folder / "topology/thread_siblings_list").value_or(cpu));
  }
  return first_siblings.size();
}

}  // namespace

size_t default_thread_count(const fs::path& root) {
  if (const char* asked = std::getenv("OMP_NUM_THREADS")) {
    if (const long count = std::strtol(asked, nullptr, 10); count > 0) return static_cast<size_t>(count);
  }
  uint64_t count = physical_cores(root);
  for (const fs::path& group : cgroups(root, "cpu")) {
    auto quota = number_in(group / "cpu.cfs_quota_us");
    auto period = number_in(group / "cpu.cfs_period_us");
    if (!quota && (quota = number_in(group / "cpu.max")))
      period = number_in(group / "cpu.max", std::to_string(*quota));
    // Rounded down: a thread with part of a core holds the others up at every barrier.
    if (quota && period.value_or(0) > 0) count = std::min(count, *quota / *period);
  }
  return std::max<uint64_t>(count, 1);
}

uint64_t available_memory(const fs::path& root) {
  uint64_t bytes = number_in(root / "proc/meminfo", "MemAvailable:").value_or(uint64_t{4} << 20) * 1024;
  const auto cap = [&](std::optional<uint64_t> limit, uint64_t used) {
    if (limit) bytes = std::min(bytes, *limit - std::min(*limit, used));
  };
  // Cached files count as free, since the kernel drops them on demand.
  for (const fs::path& group : cgroups(root, "memory")) {
    cap(number_in(group / "memory.max"), number_in(group / "memory.stat", "anon").value_or(0));
    cap(number_in(group / "memory.limit_in_bytes"),
        number_in(group / "memory.stat", "total_rss").value_or(0));
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    cap(limit.rlim_cur, number_in(root / "proc/self/status", "VmSize:").value_or(0) * 1024);
  }
  return bytes;
}

uint64_t peak_memory() { return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

fs::path program_path() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace attn_run
