#include <algorithm>
#include <array>
#include <numbers>
#include <optional>
#include <utility>

#include "attn_run/attention/attention.h"

namespace attn_run {

RelativeBias::RelativeBias(ConstRows near, size_t context)
    : side_(padded(context)), table_(near.rows * 2 * side_) {
  const size_t reach = near.columns / 2;
  for (size_t head = 0; head < near.rows; ++head) {
    for (size_t i = 0; i < 2 * side_; ++i) {
      const size_t index = std::clamp(i + reach, side_, side_ + 2 * reach) - side_;
      table_[head * 2 * side_ + i] = near[head][index] * std::numbers::log2e_v<float>;
    }
  }
}

PageLayout AttentionShape::page_layout() const {
  PageLayout layout;
  // A masked cell must hold a number, so each format has a place of its own.
  std::array<std::optional<size_t>, 2> encoder_places;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::optional<size_t> own_place;
    auto& place = layers[layer].bidirectional ? encoder_places[layers[layer].int8 ? 1 : 0] : own_place;
    size_t& end = part_of(layer) == PagePart::recent ? layout.recent_bytes : layout.lasting_bytes;
    if (!place && attends(layer)) place = std::exchange(end, end + kv_heads * cache_format(layer).bytes());
    layout.offsets.push_back(place.value_or(0));
  }
  return layout;
}

size_t AttentionShape::page_bytes() const {
  const PageLayout layout = page_layout();
  return layout.lasting_bytes + layout.recent_bytes;
}

}  // namespace attn_run
