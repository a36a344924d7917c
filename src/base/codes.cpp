#include "attn_run/base/codes.h"

#include <span>

#include "attn_run/base/tensor.h"

namespace attn_run {

void decode_block(const CodeLayout& layout, const CodeBlock& block, float* out) {
  std::array<float, 2> units{};
  const std::array halves{block.unit, block.minimum_unit};
  widen(DType::f16, std::as_bytes(std::span(halves)), units);
  const bool has_multiples = layout.block > layout.group;
  for (size_t group = 0; group < layout.block / layout.group; ++group, out += layout.group) {
    const float step = units[0] * static_cast<float>(has_multiples ? block.multiples[group] : 1);
    const float minimum = units[1] * static_cast<float>(has_multiples ? block.minimum_multiples[group] : 1);
    const uint8_t* codes = &block.codes[group * layout.group];
    if (layout.has_levels) {
      for (size_t i = 0; i < layout.group; ++i)
        out[i] = step * static_cast<float>(code_levels[codes[i]] - layout.centre);
      continue;
    }
    const float offset = layout.has_minimum ? minimum : 0;
#pragma omp simd
    for (size_t i = 0; i < layout.group; ++i)
      out[i] = step * static_cast<float>(codes[i] - layout.centre) - offset;
  }
}

}  // namespace attn_run
