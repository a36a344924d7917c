#pragma once

#include <atomic>
#include <cstdint>

#include "refusal.h"

namespace attn_run::server {

// Something that all requests share: places in the queue, or bytes of memory. For any thread.
class Quota {
 public:
  class Share {
   public:
    // A Refusal if so much is not free.
    Share(Quota& quota, uint64_t amount) : quota_(quota), amount_(amount) {
      uint64_t used = quota_.used_;
      do {
        if (used + amount > quota_.total_)
          throw Refusal{429, "queue_full", "the server's queue is full. Try again in a moment."};
      } while (!quota_.used_.compare_exchange_weak(used, used + amount));
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { give_back(amount_); }

    void give_back(uint64_t amount) {
      amount_ -= amount;
      quota_.used_ -= amount;
    }

   private:
    Quota& quota_;
    uint64_t amount_;
  };

  explicit Quota(uint64_t total) : total_(total) {}

  uint64_t total() const { return total_; }
  uint64_t used() const { return used_; }

 private:
  uint64_t total_;
  std::atomic<uint64_t> used_ = 0;
};

}  // namespace attn_run::server
