#include "attn_run/inspect/ablation.h"

#include <algorithm>

namespace attn_run {

void Ablation::visit(Site /*site*/, size_t layer, std::span<const Row> /*rows*/, Rows values) {
  for (size_t r = 0; r < values.rows; ++r) {
    for (const size_t head : heads_[layer]) std::fill_n(&values[r][head * head_width_], head_width_, 0.F);
  }
}

}  // namespace attn_run
