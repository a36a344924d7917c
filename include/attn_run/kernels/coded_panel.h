// A panel of a GGUF file's own codes, in about the bytes that they take in the file.
//
//   for each block:        units f16 [64], and minimum units likewise
//     for each 32 inputs:  multiples i8 [groups][64], and minimum multiples likewise, if a block has several
//     groups
//                          codes u32 [bits][64]
//
// As in a q8 panel, a column's four bytes hold four neighbouring inputs: a step. Codes are cut into a low
// plane of 8, 4 or 2 bits and a high plane of the rest, and a byte holds a plane's bits for several steps in
// turn.
#pragma once

#include <bit>
#include <span>

#include "attn_run/base/codes.h"
#include "attn_run/base/matrix.h"

namespace attn_run {

struct Kernels;

// Weights, keys and values are all stored as panels of this many columns, and every size is padded to it.
inline constexpr size_t panel_width = 64;

// Packed weights are unpacked this many inputs at a time.
inline constexpr size_t group_inputs = 32;
inline constexpr size_t group_steps = group_inputs / 4;

// `width` bits of each code of a group, from bit `lowest` up.
struct Plane {
  size_t lowest;
  size_t width;

  // Where a step's bits are: in which of a column's words, and how far up each of its bytes.
  constexpr size_t word(size_t step) const { return lowest + step * width / 8; }
  constexpr size_t shift(size_t step) const { return step * width % 8; }
  constexpr uint32_t mask() const { return ((1U << width) - 1) * 0x01010101U; }
};

// Offsets and sizes in bytes.
struct CodedPanel {
  CodeLayout layout;

  constexpr Plane low() const { return {0, std::bit_floor(layout.bits)}; }
  constexpr Plane high() const { return {low().width, layout.bits - low().width}; }
  // The input row is rounded to bytes with a scale for each so many. Beside 8-bit weights that rounding is
  // the larger error, so there it is finer.
  constexpr size_t input_run() const { return layout.bits == 8 ? 16 : group_inputs; }
  // How many multiples a column has for 32 inputs.
  constexpr size_t multiples() const { return layout.block > layout.group ? group_inputs / layout.group : 0; }

  constexpr size_t unit_bytes() const { return scale_kinds() * panel_width * 2; }
  constexpr size_t multiple_bytes() const { return scale_kinds() * multiples() * panel_width; }
  constexpr size_t group_bytes() const { return multiple_bytes() + layout.bits * panel_width * 4; }
  constexpr size_t block_bytes() const { return unit_bytes() + layout.block / group_inputs * group_bytes(); }

  // Of the block and of the group that start at or before `input`.
  constexpr size_t block_at(size_t input) const { return input / layout.block * block_bytes(); }
  constexpr size_t group_at(size_t input) const {
    return block_at(input) + unit_bytes() + input % layout.block / group_inputs * group_bytes();
  }

  // Writes one block of each column.
  void pack(const Kernels& kernels, std::span<const CodeBlock, panel_width> columns, std::byte* block) const;
  // The inverse, for one column.
  CodeBlock unpack(const std::byte* block, size_t column) const;

 private:
  constexpr size_t scale_kinds() const { return layout.has_minimum ? 2 : 1; }
};

}  // namespace attn_run
