#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace attn_run::schema {

// Results by the hash of their cause. When it is full it starts again, which costs time and changes nothing.
template <class T>
class Cache {
 public:
  // `make` runs unlocked. It gives the value and about how many bytes that takes.
  template <class Make>
  std::shared_ptr<const T> find_or(uint64_t key, Make make) {
    std::unique_lock lock(mutex_);
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    lock.unlock();
    auto [value, bytes] = make();
    lock.lock();
    if (bytes_ > max_bytes) {
      values_.clear();
      bytes_ = 0;
    }
    bytes_ += bytes + bytes_per_entry;
    return values_[key] = std::make_shared<const T>(std::move(value));
  }

 private:
  static constexpr size_t max_bytes = size_t{32} << 20;
  static constexpr size_t bytes_per_entry = 200;

  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<const T>> values_;
  size_t bytes_ = 0;
};

}  // namespace attn_run::schema
