// A libcuda.so.1 whose GPU is emulated, so that the back end runs unchanged. It is stricter than a real one:
// queued work runs only when it is waited for, and new memory is NaN.
#include <cuda.h>
#include <dlfcn.h>

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "attention/cuda/arguments.h"
#include "block.h"

using namespace attn_run;

struct CUctx_st {
  std::map<CUdeviceptr, std::vector<char>> memory;  // on the device, or pinned
  std::vector<std::function<void()>> queue;
  int users = 0;
};

namespace {

constexpr size_t largest_allocation = size_t{1} << 30;
constexpr uint32_t fatbin_magic = 0xba55ed50;

CUctx_st gpu;
thread_local CUcontext current = nullptr;

// Null unless the bytes lie in one allocation.
char* find(CUdeviceptr address, size_t bytes) {
  auto after = gpu.memory.upper_bound(address);
  if (after == gpu.memory.begin()) return nullptr;
  auto& [start, content] = *--after;
  return address + bytes <= start + content.size() ? &content[address - start] : nullptr;
}

CUresult enqueue(bool valid, std::function<void()> work) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (!valid) return CUDA_ERROR_INVALID_VALUE;
  gpu.queue.push_back(std::move(work));
  return CUDA_SUCCESS;
}

template <class Arguments>
std::function<void()> with_arguments(void* kernel, const void* arguments) {
  return [=, copy = *static_cast<const Arguments*>(arguments)] {
    reinterpret_cast<void (*)(Arguments)>(kernel)(copy);
  };
}

template <class T>
CUresult answer(T* out, std::type_identity_t<T> value) {
  *out = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '\0' ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult /*error*/, const char** text) { return answer(text, "emulated error"); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuCtxSetCurrent(CUcontext context) { return answer(&current, context); }

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "an emulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  ++gpu.users;
  return answer(context, &gpu);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  if (--gpu.users == 0 && !gpu.memory.empty()) emulation::fault("memory was never freed");
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (*static_cast<const uint32_t*>(image) != fatbin_magic) return CUDA_ERROR_INVALID_IMAGE;
  return answer(module, static_cast<CUmodule>(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)));
}

CUresult cuModuleUnload(CUmodule module) {
  return dlclose(module) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(dlsym(module, name));
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > largest_allocation) return CUDA_ERROR_OUT_OF_MEMORY;
  std::vector<char> content(bytes, '\xff');
  *address = std::bit_cast<CUdeviceptr>(content.data());
  gpu.memory.emplace(*address, std::move(content));
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (gpu.memory.erase(address) == 0) emulation::fault("freed an address that was not allocated");
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, bytes);
  *pointer = std::bit_cast<void*>(address);
  return result;
}

CUresult cuMemFreeHost(void* pointer) { return cuMemFree(std::bit_cast<CUdeviceptr>(pointer)); }

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream /*stream*/) {
  char* to = find(address, bytes);
  return enqueue(to != nullptr, [=] { std::memset(to, value, bytes); });
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream /*stream*/) {
  char* to = find(target, bytes);
  const char* from = find(source, bytes);
  return enqueue(to != nullptr && from != nullptr, [=] { std::memcpy(to, from, bytes); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads_x,
                        unsigned threads_y, unsigned threads_z, unsigned /*shared_bytes*/,
                        CUstream /*stream*/, void** parameters, void** /*extra*/) {
  Dl_info symbol{};
  dladdr(function, &symbol);
  const std::function<void()> kernel = std::string_view(symbol.dli_sname) == "store"
                                           ? with_arguments<cuda::StoreArguments>(function, parameters[0])
                                           : with_arguments<cuda::AttendArguments>(function, parameters[0]);
  const bool valid =
      x > 0 && y > 0 && y <= 65535 && threads_x == cuda::block_threads && z * threads_y * threads_z == 1;
  return enqueue(valid, [=] { emulation::run_grid({x, y}, kernel); });
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  for (const std::function<void()>& work : std::exchange(gpu.queue, {})) work();
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
