// This folder needs nothing but the CUDA toolkit, so that tools/gpu builds on a bare GPU machine. That is
// why it throws standard exceptions.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace attn_run::cuda {

// There is no driver, or no GPU.
struct NoGpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It must not outlive its Device.
using Memory = std::unique_ptr<char, std::function<void(char*)>>;

enum class Place { device, pinned_host };

struct Grid {
  size_t x = 1;
  size_t y = 1;
};

// The first visible GPU, with our kernels loaded. The driver is opened only now, so a program that never
// asks for a GPU starts as quickly as any, and runs where there is none.
// Copies and kernels run in order, and may not have started until `wait`.
class Device {
 public:
  Device();
  virtual ~Device();

  std::string name() const;

  Memory allocate(Place place, size_t bytes) const;
  void zero(char* to, size_t bytes) const;
  void copy(char* to, const char* from, size_t bytes) const;

  // Blocks have block_threads threads. `arguments` is the kernel's one parameter.
  virtual void launch(const std::string& kernel, Grid grid, std::span<const std::byte> arguments);
  virtual void wait();

 private:
  class Driver;
  std::unique_ptr<Driver> driver_;
};

}  // namespace attn_run::cuda
