#include "attn_run/inspect/top_keys.h"

#include <algorithm>
#include <array>
#include <functional>

namespace attn_run {
namespace {

constexpr size_t lane_group = 32;

// maxima[i] is the greatest of weights[i], weights[i + lanes], ... The fixed inner loop becomes vector code.
void find_lane_maxima(std::span<const float> weights, std::span<float> maxima) {
  for (size_t first = 0; first < maxima.size(); first += lane_group) {
    std::array<float, lane_group> best{};
    for (size_t at = first; at < weights.size(); at += maxima.size()) {
#pragma GCC unroll 8
      for (size_t i = 0; i < lane_group; ++i) best[i] = best[i] > weights[at + i] ? best[i] : weights[at + i];
    }
    std::ranges::copy(best, &maxima[first]);
  }
}

}  // namespace

// Deals `keys` into lanes like cards. At least `count` keys reach the count-th greatest lane maximum, so no
// lighter key matters, and only the few lanes that reach it are read again.
void TopKeys::shortlist(std::span<const float> row, Range keys, size_t lanes, size_t count) {
  maxima_.resize(lanes);
  find_lane_maxima(row.subspan(keys.begin, keys.size()), maxima_);
  ranked_ = maxima_;
  std::ranges::nth_element(ranked_, ranked_.begin() + static_cast<ptrdiff_t>(count - 1), std::greater());
  const float floor = ranked_[count - 1];
  for (size_t lane = 0; lane < lanes; ++lane) {
    if (maxima_[lane] < floor) continue;
    for (size_t key = keys.begin + lane; key < keys.end; key += lanes) {
      if (row[key] >= floor) found_.push_back({static_cast<uint32_t>(key), row[key]});
    }
  }
}

std::span<const KeyWeight> TopKeys::find(std::span<const float> row, Range visible, size_t count) {
  count = std::min(count, visible.size());
  found_.clear();
  // Recent keys tend to be heavy and raise the floor, so it is the oldest that are left over.
  const size_t lanes = round_up(4 * count, lane_group);
  const Range dealt{visible.begin + visible.size() % lanes, visible.end};
  if (dealt.size() > 0) shortlist(row, dealt, lanes, count);
  const float floor = dealt.size() > 0 ? ranked_[count - 1] : 0;
  for (size_t key = visible.begin; key < dealt.begin; ++key) {
    if (row[key] >= floor) found_.push_back({static_cast<uint32_t>(key), row[key]});
  }
  const auto heavier = [](KeyWeight a, KeyWeight b) {
    return a.weight != b.weight ? a.weight > b.weight : a.key < b.key;
  };
  count = std::min(count, found_.size());
  const auto last = found_.begin() + static_cast<ptrdiff_t>(count);
  if (found_.size() > 2 * count) {
    std::nth_element(found_.begin(), last, found_.end(), heavier);
    found_.resize(count);
  }
  std::ranges::sort(found_, heavier);
  return std::span(found_).first(count);
}

}  // namespace attn_run
