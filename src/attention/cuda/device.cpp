#include "device.h"

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <bit>

#include "arguments.h"
#include "attn_run/base/error.h"

// kernels.cu, compiled for each architecture; see backend.cmake.
extern "C" unsigned long long attn_run_cuda_image[];

namespace attn_run::cuda {
namespace {

std::string or_the_cpu() { return spell(", or use `attention_backend` cpu."); }

// It stays loaded, since the driver has threads of its own.
void* open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw NoGpu(std::string("there is no NVIDIA driver on this machine. Install one") + or_the_cpu() + "\n" +
                dlerror());
  }
  return library;
}

// One of the driver's functions.
template <class Signature>
struct Function {
  Function(void* library, const char* symbol)
      : name(symbol), address(reinterpret_cast<Signature*>(dlsym(library, symbol))) {
    if (address == nullptr) {
      throw std::runtime_error(std::string("the NVIDIA driver lacks ") + name + ". Update it" + or_the_cpu());
    }
  }

  const char* name;
  Signature* address;
};

CUdeviceptr on_device(const char* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

std::string explain(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return spell("the GPU is out of memory. Lower `cache_size` or `batch_size`") + or_the_cpu();
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return std::string(
                 "this GPU is too old: attention needs compute capability 7.5. Choose another with "
                 "CUDA_VISIBLE_DEVICES") +
             or_the_cpu();
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return std::string(
                 "on this GPU, the NVIDIA driver must be as new as the toolkit that built attn-run. "
                 "Update it") +
             or_the_cpu();
    default: return "the GPU failed.";
  }
}

}  // namespace

struct Device::Driver {
  void* library = open_driver();
  Function<decltype(cuInit)> start{library, "cuInit"};
  Function<decltype(cuDriverGetVersion)> get_version{library, "cuDriverGetVersion"};
  Function<decltype(cuGetErrorString)> describe{library, "cuGetErrorString"};
  Function<decltype(cuDeviceGet)> get_device{library, "cuDeviceGet"};
  Function<decltype(cuDeviceGetName)> get_name{library, "cuDeviceGetName"};
  Function<decltype(cuDevicePrimaryCtxRetain)> retain{library, "cuDevicePrimaryCtxRetain"};
  Function<decltype(cuDevicePrimaryCtxRelease_v2)> release{library, "cuDevicePrimaryCtxRelease_v2"};
  Function<decltype(cuCtxSetCurrent)> set_context{library, "cuCtxSetCurrent"};
  Function<decltype(cuModuleLoadData)> load{library, "cuModuleLoadData"};
  Function<decltype(cuModuleUnload)> unload{library, "cuModuleUnload"};
  Function<decltype(cuModuleGetFunction)> get_kernel{library, "cuModuleGetFunction"};
  Function<decltype(cuMemAlloc_v2)> allocate{library, "cuMemAlloc_v2"};
  Function<decltype(cuMemFree_v2)> free{library, "cuMemFree_v2"};
  Function<decltype(cuMemAllocHost_v2)> allocate_pinned{library, "cuMemAllocHost_v2"};
  Function<decltype(cuMemFreeHost)> free_pinned{library, "cuMemFreeHost"};
  Function<decltype(cuMemsetD8Async)> fill{library, "cuMemsetD8Async"};
  Function<decltype(cuMemcpyAsync)> copy{library, "cuMemcpyAsync"};
  Function<decltype(cuLaunchKernel)> launch{library, "cuLaunchKernel"};
  Function<decltype(cuStreamSynchronize)> wait{library, "cuStreamSynchronize"};

  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmodule kernels = nullptr;

  ~Driver() {
    if (kernels != nullptr) clean_up(unload, kernels);
    if (context != nullptr) clean_up(release, device);
  }

  // The context is set each time, because it belongs to a thread and any thread may call.
  template <class Signature, class... Arguments>
  void call(const Function<Signature>& function, Arguments... arguments) const {
    if (context != nullptr) check(set_context.name, set_context.address(context));
    check(function.name, function.address(arguments...));
  }

  // A destructor cannot report. These fail only after a fault, which every checked call reports.
  template <class Signature, class Argument>
  void clean_up(const Function<Signature>& function, Argument argument) const {
    if (set_context.address(context) == CUDA_SUCCESS) function.address(argument);
  }

  void check(const char* name, CUresult result) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    if (describe.address(result, &text) != CUDA_SUCCESS) text = "unknown error";
    const std::string detail = std::string("\n") + name + ": " + text + " (" + std::to_string(result) + ")";
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
      throw NoGpu(std::string("no NVIDIA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES") +
                  or_the_cpu() + detail);
    }
    throw std::runtime_error(explain(result) + detail);
  }
};

Device::Device() : driver_(std::make_unique<Driver>()) {
  Driver& driver = *driver_;
  driver.call(driver.start, 0);
  int version = 0;  // 1000 major + 10 minor
  driver.call(driver.get_version, &version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    throw std::runtime_error("the NVIDIA driver supports CUDA " + std::to_string(version / 1000) +
                             ", but attn-run was built with CUDA " + std::to_string(CUDA_VERSION / 1000) +
                             ". Update the driver" + or_the_cpu());
  }
  driver.call(driver.get_device, &driver.device, 0);
  driver.call(driver.retain, &driver.context, driver.device);
  driver.call(driver.load, &driver.kernels, attn_run_cuda_image);
}

Device::~Device() = default;

std::string Device::name() const {
  std::array<char, 256> text{};
  driver_->call(driver_->get_name, text.data(), static_cast<int>(text.size() - 1), driver_->device);
  return text.data();
}

// Each deleter first waits for work that may still use the memory.
Memory Device::allocate(Place place, size_t bytes) const {
  const Driver& driver = *driver_;
  if (place == Place::pinned_host) {
    void* address = nullptr;
    driver.call(driver.allocate_pinned, &address, bytes);
    return {static_cast<char*>(address), [&driver](char* memory) {
              driver.clean_up(driver.wait, nullptr);
              driver.clean_up(driver.free_pinned, memory);
            }};
  }
  CUdeviceptr address = 0;
  driver.call(driver.allocate, &address, bytes);
  return {std::bit_cast<char*>(address), [&driver](char* memory) {
            driver.clean_up(driver.wait, nullptr);
            driver.clean_up(driver.free, on_device(memory));
          }};
}

void Device::zero(char* to, size_t bytes) const {
  driver_->call(driver_->fill, on_device(to), 0, bytes, nullptr);
}

void Device::copy(char* to, const char* from, size_t bytes) const {
  driver_->call(driver_->copy, on_device(to), on_device(from), bytes, nullptr);
}

void Device::launch(const std::string& kernel, Grid grid, std::span<const std::byte> arguments) {
  CUfunction function = nullptr;
  driver_->call(driver_->get_kernel, &function, driver_->kernels, kernel.c_str());
  void* parameter = const_cast<std::byte*>(arguments.data());
  driver_->call(driver_->launch, function, grid.x, grid.y, 1, block_threads, 1, 1, 0, nullptr, &parameter,
                nullptr);
}

void Device::wait() { driver_->call(driver_->wait, nullptr); }

}  // namespace attn_run::cuda
