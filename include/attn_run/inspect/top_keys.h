#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "attn_run/base/matrix.h"

namespace attn_run {

struct KeyWeight {
  uint32_t key = 0;
  float weight = 0;
};

// Finds the heaviest keys of one row after another, reusing its memory.
class TopKeys {
 public:
  // Up to `count` of the `visible` keys of `row`, heaviest first; ties go to the lower key. `count` is at
  // least 1. The result lasts until the next call.
  std::span<const KeyWeight> find(std::span<const float> row, Range visible, size_t count);

 private:
  void shortlist(std::span<const float> row, Range keys, size_t lanes, size_t count);

  std::vector<KeyWeight> found_;
  std::vector<float> maxima_;
  std::vector<float> ranked_;
};

}  // namespace attn_run
