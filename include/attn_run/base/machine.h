// What this process may use of the machine. `root` is where /proc and /sys are found.
#pragma once

#include <cstdint>
#include <filesystem>

namespace attn_run {

// OMP_NUM_THREADS if it is set; else the physical cores that affinity and the cgroup quota allow, less
// any efficiency cores.
size_t default_thread_count(const std::filesystem::path& root = "/");

// The bytes that can be allocated without swapping, within the cgroup's limits and those of ulimit.
uint64_t available_memory(const std::filesystem::path& root = "/");

// The most memory that this process has had resident, in bytes.
uint64_t peak_memory();

std::filesystem::path program_path();

}  // namespace attn_run
