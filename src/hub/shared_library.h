#pragma once

#include <dlfcn.h>

#include "attn_run/base/error.h"

namespace attn_run::hub {

// A library that is loaded when it is first needed, and then stays. Linking libcurl and libcrypto would
// add milliseconds to every start of the program, and only a download uses them.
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

  explicit SharedLibrary(const char* soname) : handle_(dlopen(soname, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail("downloading needs {}. Install it.\n{}", soname, dlerror());
  }

  Symbol find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("downloading needs a newer library: {}", dlerror());
    return {address};
  }

 private:
  void* handle_;
};

}  // namespace attn_run::hub
