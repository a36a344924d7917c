#include "attn_run/base/machine.h"

#include <omp.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <utility>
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

// The CPUs of the calling thread. The kernel refuses a set that is too small for the machine.
std::vector<uint64_t> affinity() {
  std::vector<cpu_set_t> sets(1);
  const auto bytes = [&] { return sets.size() * sizeof(cpu_set_t); };
  while (sched_getaffinity(0, bytes(), sets.data()) != 0) {
    if (errno != EINVAL || sets.size() >= 1024) return {};
    sets.resize(2 * sets.size());
  }
  std::vector<uint64_t> cpus;
  for (size_t cpu = 0; cpu < 8 * bytes(); ++cpu) {
    if (CPU_ISSET_S(cpu, bytes(), sets.data())) cpus.push_back(cpu);
  }
  return cpus;
}

// Under OMP_PROC_BIND or OMP_PLACES, OpenMP has pinned this thread to the first of its places before main, so
// its affinity says nothing of where a team may run. Binding to `primary` keeps a team in that place.
std::vector<uint64_t> allowed_cpus() {
  constexpr int bind_to_primary = 2;  // its name differs between versions of OpenMP
  const omp_proc_bind_t binding = omp_get_proc_bind();
  if (binding == omp_proc_bind_false || binding == bind_to_primary) return affinity();
  std::vector<uint64_t> cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(static_cast<size_t>(omp_get_place_num_procs(place)));
    omp_get_place_proc_ids(place, ids.data());
    cpus.insert(cpus.end(), ids.begin(), ids.end());
  }
  return cpus.empty() ? affinity() : cpus;
}

// From a file such as "0-3,8".
std::set<uint64_t> cpus_listed_in(const fs::path& path) {
  std::set<uint64_t> cpus;
  std::ifstream file(path);
  for (uint64_t first = 0; file >> first; file.ignore()) {
    uint64_t last = first;
    if (file.peek() == '-') file.ignore() >> last;
    while (first <= last) cpus.insert(first++);
  }
  return cpus;
}

// Intel's efficiency cores count only if there are no others: a team waits for its slowest at every barrier.
size_t physical_cores(const fs::path& root) {
  const std::set<uint64_t> efficiency_cpus = cpus_listed_in(root / "sys/devices/cpu_atom/cpus");
  std::set<uint64_t> fast;
  std::set<uint64_t> slow;
  for (const uint64_t cpu : allowed_cpus()) {
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    const uint64_t first_sibling = number_in(folder / "topology/thread_siblings_list").value_or(cpu);
    (efficiency_cpus.contains(cpu) ? slow : fast).insert(first_sibling);
  }
  return fast.empty() ? slow.size() : fast.size();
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
    // Past memory.high a process is not killed, but slowed to a crawl.
    for (const char* limit : {"memory.max", "memory.high"})
      cap(number_in(group / limit), number_in(group / "memory.stat", "anon").value_or(0));
    cap(number_in(group / "memory.limit_in_bytes"),
        number_in(group / "memory.stat", "total_rss").value_or(0));
  }
  for (const auto& [resource, usage] : {std::pair{RLIMIT_AS, "VmSize:"}, std::pair{RLIMIT_DATA, "VmData:"}}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      cap(limit.rlim_cur, number_in(root / "proc/self/status", usage).value_or(0) * 1024);
  }
  return bytes;
}

uint64_t peak_memory() { return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

fs::path program_path() { return fs::read_symlink("/proc/self/exe"); }

}  // namespace attn_run
