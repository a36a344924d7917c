#include <algorithm>
#include <array>
#include <numbers>
#include <optional>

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

std::vector<size_t> AttentionShape::page_layout() const {
  std::vector<size_t> layout;
  size_t end = 0;
  // A masked cell must hold a number, so each format has a place of its own.
  std::array<std::optional<size_t>, 2> encoder_places;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    std::optional<size_t> own_place;
    auto& place = layers[layer].bidirectional ? encoder_places[layers[layer].int8 ? 1 : 0] : own_place;
    if (!place) {
      place = end;
      end += kv_heads * cache_format(layer).bytes();
    }
    layout.push_back(*place);
  }
  layout.push_back(end);
  return layout;
}

}  // namespace attn_run
