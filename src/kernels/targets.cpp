#include <cstdlib>
#include <string>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/kernels/kernels.h"
#include "targets.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace attn_run {
namespace {

#if defined(__x86_64__)

// One register of CPUID, for the features that not every compiler has a name for.
bool cpu_has(unsigned leaf, unsigned subleaf, size_t register_index, unsigned bit) {
  unsigned registers[4] = {};
  __get_cpuid_count(leaf, subleaf, &registers[0], &registers[1], &registers[2], &registers[3]);
  return (registers[register_index] >> bit & 1) != 0;
}

std::vector<const Kernels*> native_kernels() {
  std::vector<const Kernels*> found;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return found;
  }
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(&avx512_vnni::kernels);
  }
  if (const bool avx_vnni = cpu_has(7, 1, 0, 4); avx_vnni) found.push_back(&avx2_vnni::kernels);
  found.push_back(&avx2::kernels);
  return found;
}

#elif defined(__aarch64__)

std::vector<const Kernels*> native_kernels() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return {&neon_sdot::kernels, &neon::kernels};
  return {&neon::kernels};
}

#else

std::vector<const Kernels*> native_kernels() { return {}; }

#endif

}  // namespace

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> found = native_kernels();
  found.push_back(&portable::kernels);
  return found;
}

const Kernels& choose_kernels() {
  const char* asked = std::getenv("ATTN_RUN_CPU");
  std::string names;
  for (const Kernels* kernels : usable_kernels()) {
    if (asked == nullptr || *asked == '\0' || kernels->name == asked) return *kernels;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", kernels->name);
  }
  fail_usage("ATTN_RUN_CPU is '{}', but the targets that this CPU can run are {}", printable(asked), names);
}

}  // namespace attn_run
