#include "bench.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include "attention/cuda/backend.h"

namespace attn_run {
namespace {

constexpr size_t heads = 16;
constexpr size_t step_rows = 384;  // the decoder's most

double milliseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

// Times the attention kernels apart from the transfers, by launching a layer's again and again.
class TimedDevice final : public cuda::Device {
 public:
  void launch(const std::string& kernel, cuda::Grid grid, std::span<const std::byte> arguments) override {
    Device::launch(kernel, grid, arguments);
    if (timing_ && kernel != "store")
      launches_.push_back({kernel, grid, {arguments.begin(), arguments.end()}});
  }

  void wait() override {
    Device::wait();
    if (launches_.empty()) return;
    total_ += milliseconds([&] {
      for (int i = 0; i < repeats; ++i) {
        for (const Launch& each : launches_) Device::launch(each.kernel, each.grid, each.arguments);
      }
      Device::wait();
    });
    launches_.clear();
  }

  double kernel_milliseconds(const std::function<void()>& work) {
    timing_ = true;
    total_ = 0;
    work();
    timing_ = false;
    return total_ / repeats;
  }

 private:
  struct Launch {
    std::string kernel;
    cuda::Grid grid;
    std::vector<std::byte> arguments;
  };

  static constexpr int repeats = 20;

  bool timing_ = false;
  std::vector<Launch> launches_;
  double total_ = 0;
};

// One sequence of random q, k and v, through one layer.
class Workload {
 public:
  Workload(const std::shared_ptr<TimedDevice>& device, size_t head_size, bool half, size_t length)
      : columns_(heads * head_size),
        qkv_(step_rows * 3 * columns_),
        z_(step_rows * columns_),
        pages_(divide_up(length, page_size)) {
    const AttentionShape shape{
        heads, heads, head_size, 1 / std::sqrt(static_cast<float>(head_size)), {{.int8 = half}}};
    attention_ = cuda::make_backend(device, shape, {.pages = pages_.size(), .length = length});
    std::iota(pages_.begin(), pages_.end(), 0);
    for (uint32_t position = 0; position < length; ++position)
      rows_.push_back({.position = position, .pages = pages_.data()});
    std::ranges::generate(qkv_,
                          [random = std::mt19937(), normal = std::normal_distribution<float>()]() mutable {
                            return normal(random);
                          });
  }

  void run(Range positions) {
    run_team(1, [&](Worker& worker) {
      for (size_t first = positions.begin; first < positions.end; first += step_rows) {
        const auto rows = std::span(rows_).subspan(first, std::min(step_rows, positions.end - first));
        const auto part = [&](size_t index) {
          return ConstRows{qkv_.data(), rows.size(), 3 * columns_}.columns_from(index * columns_, columns_);
        };
        attention_->store(worker, 0, rows, part(1), part(2));
        attention_->attend(worker, 0, rows, part(0), {z_.data(), rows.size(), columns_}, KeysOf::own);
      }
    });
  }

 private:
  size_t columns_;
  std::vector<float> qkv_;  // [step_rows, 3 * columns_]
  std::vector<float> z_;
  std::vector<PageId> pages_;
  std::vector<Row> rows_;
  std::unique_ptr<Attention> attention_;
};

double median_of_five(const std::function<double()>& measure) {
  std::array<double, 5> times{};
  std::ranges::generate(times, measure);
  std::ranges::sort(times);
  return times[2];
}

}  // namespace

void print_gpu_benchmark(std::span<const size_t> lengths) {
  const auto device = std::make_shared<TimedDevice>();
  std::puts("phase,precision,heads,head_size,tokens,kernels_ms,with_transfers_ms");
  for (const bool half : {true, false}) {
    for (const size_t head_size : {64, 128}) {
      for (const size_t length : lengths) {
        Workload workload(device, head_size, half, length);
        for (const bool prefill : {true, false}) {
          const auto work = [&] { workload.run({prefill ? 0 : length - 1, length}); };
          const double whole = median_of_five([&] { return milliseconds(work); });
          std::printf("%s,%s,%zu,%zu,%zu,%.4f,%.4f\n", prefill ? "prefill" : "decode", half ? "f16" : "f32",
                      heads, head_size, length, device->kernel_milliseconds(work), whole);
        }
      }
    }
  }
}

}  // namespace attn_run
