#pragma once

#include <memory>
#include <string>
#include <vector>

#include "attn_run/base/memory.h"
#include "attn_run/base/tensor.h"
#include "attn_run/kernels/linear.h"

namespace attn_run {

// Packed tensors by name, and the memory that they lie in. A copy shares that memory.
class TensorStore {
 public:
  TensorStore() = default;
  TensorStore(Tensors tensors, std::shared_ptr<const void> owner)
      : tensors_(std::move(tensors)), owners_{std::move(owner)} {}
  // Of tensors that are used where they lie in a file.
  TensorStore(Tensors tensors, const std::shared_ptr<const MappedFile>& file)
      : tensors_(std::move(tensors)), owners_{file}, file_(file.get()) {}

  // An Error if that file has changed, so that nothing computed from it can be trusted.
  void check_unchanged() const {
    if (file_ != nullptr) file_->check_unchanged();
  }

  const Tensors& tensors() const { return tensors_; }

  // Makes a zeroed, aligned tensor for the caller to fill. It replaces any of that name.
  template <class T>
  std::span<T> add(const std::string& name, DType type, std::vector<size_t> shape) {
    const std::span<std::byte> bytes = allocate(name, type, std::move(shape));
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  // The same for NAME.panels.
  std::span<std::byte> add_panels(const std::string& name, PanelFormat format, size_t inputs, size_t outputs);

  // Views, each checked against the sizes given: an Error names a tensor that is missing or differs.
  Linear linear(const std::string& name, size_t inputs, size_t outputs) const;
  const float* floats(const std::string& name, size_t count) const;

  bool has(const std::string& name) const { return tensors_.contains(name); }

 private:
  std::span<std::byte> allocate(const std::string& name, DType type, std::vector<size_t> shape);
  const std::byte* checked(const std::string& name, DType type, const std::vector<size_t>& shape) const;

  struct Arena {
    Buffer memory;
    size_t used = 0;
  };

  Tensors tensors_;
  std::vector<std::shared_ptr<const void>> owners_;
  const MappedFile* file_ = nullptr;  // one of the owners
  std::shared_ptr<Arena> arena_;      // the last of the owners
};

}  // namespace attn_run
