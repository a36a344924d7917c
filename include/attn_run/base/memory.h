#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/tensor.h"

namespace attn_run {

struct Unmap {
  size_t size;
  void operator()(std::byte* address) const;
};

// Zeroed, page-aligned memory. It costs nothing until it is touched, so it can be sized for the worst case.
class Buffer {
 public:
  // `huge` pages fault in faster, and suit memory that is filled from its start.
  enum class Pages { normal, huge };

  Buffer() = default;
  explicit Buffer(size_t bytes, Pages pages = Pages::normal);

  template <class T = std::byte>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(memory_.get()), memory_ ? memory_.get_deleter().size / sizeof(T) : 0};
  }

 private:
  std::unique_ptr<std::byte, Unmap> memory_;
};

// A whole file, mapped read-only. Its bytes stay where they are when the object moves.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);

  Bytes bytes() const { return {memory_.get(), memory_ ? memory_.get_deleter().size : 0}; }

  // Takes a part of the file out of this process's memory. Reading it again still works.
  void release(Bytes part) const;
  // An Error if the file was written to since it was mapped, for the mapping then shows the new bytes. A file
  // that was deleted, or replaced by renaming another, has not changed.
  void check_unchanged() const;

 private:
  std::unique_ptr<Descriptor> file_;
  int64_t modified_ = 0;  // nanoseconds
  std::unique_ptr<std::byte, Unmap> memory_;
};

}  // namespace attn_run
