#include "attn_run/kernels/coded_panel.h"

#include <array>
#include <cstring>

#include "attn_run/kernels/kernels.h"

namespace attn_run {
namespace {

// Calls copy(field of the block, its place in the panel) for each of a column's scales.
template <class Block, class Byte, class Copy>
void for_each_scale(const CodedPanel& panel, Block& block, Byte* bytes, size_t column, Copy copy) {
  const CodeLayout& layout = panel.layout;
  copy(block.unit, bytes + 2 * column);
  if (layout.has_minimum) copy(block.minimum_unit, bytes + 2 * (panel_width + column));
  const size_t multiples = panel.multiples();
  const size_t group_bytes = panel.group_bytes();
  Byte* place = bytes + panel.unit_bytes() + column;
  for (size_t first = 0; first < multiples * layout.block / group_inputs;
       first += multiples, place += group_bytes) {
    for (size_t i = 0; i < multiples; ++i) {
      copy(block.multiples[first + i], place + i * panel_width);
      if (layout.has_minimum) copy(block.minimum_multiples[first + i], place + (multiples + i) * panel_width);
    }
  }
}

}  // namespace

void CodedPanel::pack(const Kernels& kernels, std::span<const CodeBlock, panel_width> columns,
                      std::byte* block) const {
  std::array<const std::byte*, panel_width> codes{};
  for (size_t column = 0; column < panel_width; ++column) {
    codes[column] = reinterpret_cast<const std::byte*>(columns[column].codes.data());
    for_each_scale(*this, columns[column], block, column,
                   [](const auto& field, std::byte* place) { std::memcpy(place, &field, sizeof field); });
  }
  alignas(64) uint32_t steps[sizeof(CodeBlock::codes) / 4][panel_width];
  kernels.interleave(codes.data(), layout.block / 4, 4, reinterpret_cast<std::byte*>(steps));
  for (size_t input = 0; input < layout.block; input += group_inputs) {
    auto* words = reinterpret_cast<uint32_t*>(block + group_at(input) + multiple_bytes());
    std::memset(words, 0, layout.bits * panel_width * 4);
    for (const Plane plane : {low(), high()}) {
      for (size_t step = 0; step < group_steps && plane.width > 0; ++step) {
        const uint32_t* from = steps[input / 4 + step];
        uint32_t* to = words + plane.word(step) * panel_width;
        const auto down = static_cast<uint32_t>(plane.lowest);
        const auto up = static_cast<uint32_t>(plane.shift(step));
        const uint32_t mask = plane.mask();
#pragma omp simd
        for (size_t column = 0; column < panel_width; ++column)
          to[column] |= (from[column] >> down & mask) << up;
      }
    }
  }
}

CodeBlock CodedPanel::unpack(const std::byte* block, size_t column) const {
  CodeBlock found;
  for_each_scale(*this, found, block, column,
                 [](auto& field, const std::byte* place) { std::memcpy(&field, place, sizeof field); });
  for (size_t input = 0; input < layout.block; input += 4) {
    const auto* words = reinterpret_cast<const uint32_t*>(block + group_at(input) + multiple_bytes());
    const size_t step = input / 4 % group_steps;
    uint32_t codes = 0;
    for (const Plane plane : {low(), high()}) {
      if (plane.width == 0) continue;
      codes |= (words[plane.word(step) * panel_width + column] >> plane.shift(step) & plane.mask())
               << plane.lowest;
    }
    std::memcpy(&found.codes[input], &codes, sizeof codes);
  }
  return found;
}

}  // namespace attn_run
