#pragma once

#include <dlfcn.h>

#include "attn_run/base/error.h"

namespace attn_run {

// A library that is loaded when it is first needed, and then stays. A linked one would be loaded at every
// start of the program; each user of this class says how long that takes.
class SharedLibrary {
 public:
  // Converts to the function pointer that it initializes.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  // `purpose` is what needs it, for errors. A wheel has its own copy, which a file beside us leads to: see
  // python/CMakeLists.txt.
  SharedLibrary(const char* soname, const char* purpose)
      : purpose_(purpose), handle_(dlopen(fmt::format("$ORIGIN/needs-{}", soname).c_str(), mode)) {
    if (handle_ == nullptr) handle_ = dlopen(soname, mode);
    if (handle_ == nullptr) fail("{} needs {}. Install it.\n{}", purpose, soname, dlerror());
  }

  Symbol find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("{} needs a newer library: {}", purpose_, dlerror());
    return {address};
  }

 private:
  static constexpr int mode = RTLD_NOW | RTLD_LOCAL;

  const char* purpose_;
  void* handle_;
};

}  // namespace attn_run
