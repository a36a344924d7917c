#include <charconv>
#include <cstdio>
#include <string_view>

#include "attention/cuda/backend.h"
#include "attention/suite/cases.h"
#include "bench.h"

namespace attn_run {
namespace {

constexpr const char* usage =
    "usage: attn-run-gpu check               compare the CUDA back end with an f64 oracle\n"
    "       attn-run-gpu bench [TOKENS]...   time it, by default at 1,024 to 16,384 tokens; prints CSV\n";

enum Status { passed = 0, failed = 1, bad_usage = 2, skipped = 77 };

Status check() {
  const auto device = std::make_shared<cuda::Device>();
  std::printf("on %s\n", device->name().c_str());
  const test::Subject subject{std::bind_front(cuda::make_backend, device), test::f16_tolerance};
  Status status = passed;
  for (const test::Case& each : test::attention_cases()) {
    try {
      each.run(subject);
      std::printf("ok      %s\n", each.name.c_str());
    } catch (const std::exception& error) {
      std::printf("FAILED  %s: %s\n", each.name.c_str(), error.what());
      status = failed;
    }
  }
  return status;
}

Status bench(std::span<const std::string_view> words) {
  std::vector<size_t> lengths;
  for (const std::string_view word : words) {
    size_t length = 0;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, length).ptr != end || length == 0 || length > (1 << 20))
      return bad_usage;
    lengths.push_back(length);
  }
  if (lengths.empty()) lengths = {1024, 2048, 4096, 8192, 16384};
  print_gpu_benchmark(lengths);
  return passed;
}

Status run(std::span<const std::string_view> words) {
  try {
    if (words.size() == 1 && words[0] == "check") return check();
    return !words.empty() && words[0] == "bench" ? bench(words.subspan(1)) : bad_usage;
  } catch (const cuda::NoGpu& error) {
    std::fprintf(stderr, "skipped: %s\n", error.what());
    return skipped;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "attn-run-gpu: %s\n", error.what());
    return failed;
  }
}

}  // namespace
}  // namespace attn_run

int main(int argc, char** argv) {
  const attn_run::Status status = attn_run::run(std::vector<std::string_view>(argv + 1, argv + argc));
  if (status == attn_run::bad_usage) std::fputs(attn_run::usage, stderr);
  return status;
}
