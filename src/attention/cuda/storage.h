// The back end's memory. All of it is allocated when it is first needed.
#pragma once

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "attn_run/base/matrix.h"
#include "device.h"

namespace attn_run::cuda {

// Room that is used again and again, and loses its content when it grows.
class Scratch {
 public:
  Scratch(const Device& device, Place place) : device_(device), place_(place) {}

  template <class T = char>
  T* reserve(size_t count) {
    if (const size_t bytes = count * sizeof(T); memory_ == nullptr || bytes > capacity_) {
      memory_.reset();
      capacity_ = bytes + bytes / 4;
      memory_ = device_.allocate(place_, capacity_);
    }
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  const Device& device_;
  Place place_;
  Memory memory_;
  size_t capacity_ = 0;
};

// Sends several arrays to the device in one copy. It may be used again once the device has been waited for.
class Upload {
 public:
  explicit Upload(const Device& device)
      : device_(device), staged_(device, Place::pinned_host), arrived_(device, Place::device) {}

  // Returns where each will be, with no gaps between its rows.
  template <class... T>
  std::tuple<const T*...> send(Matrix<const T>... parts) {
    const size_t bytes = (room(parts) + ...);
    char* staged = staged_.reserve(bytes);
    char* arrived = arrived_.reserve(bytes);
    size_t offset = 0;
    const auto stage = [&]<class Element>(Matrix<const Element> part) {
      const size_t start = std::exchange(offset, offset + room(part));
      const size_t row_bytes = part.columns * sizeof(Element);
      for (size_t r = 0; r < part.rows; ++r)
        std::memcpy(staged + start + r * row_bytes, static_cast<const void*>(part[r].data()), row_bytes);
      return reinterpret_cast<const Element*>(arrived + start);
    };
    const std::tuple<const T*...> addresses{stage(parts)...};
    device_.copy(arrived, staged, bytes);
    return addresses;
  }

 private:
  template <class T>
  static size_t room(Matrix<T> part) {
    return round_up(part.rows * part.columns * sizeof(T), 16);
  }

  const Device& device_;
  Scratch staged_;
  Scratch arrived_;
};

// Numbered pages, in slabs that never move. A new page is zeros.
class Pages {
 public:
  Pages(const Device& device, size_t count, size_t page_bytes)
      : device_(device),
        page_bytes_(page_bytes),
        slab_pages_(std::min(count, divide_up(slab_bytes, page_bytes))) {}

  char* address(size_t page) {
    const size_t index = page / slab_pages_;
    if (index >= slabs_.size()) slabs_.resize(index + 1);
    if (slabs_[index] == nullptr) {
      slabs_[index] = device_.allocate(Place::device, slab_pages_ * page_bytes_);
      device_.zero(slabs_[index].get(), slab_pages_ * page_bytes_);
    }
    return slabs_[index].get() + page % slab_pages_ * page_bytes_;
  }

 private:
  // The driver rounds a large allocation up to 2 MB, which is about a page.
  static constexpr size_t slab_bytes = size_t{16} << 20;

  const Device& device_;
  size_t page_bytes_;
  size_t slab_pages_;
  std::vector<Memory> slabs_;
};

}  // namespace attn_run::cuda
