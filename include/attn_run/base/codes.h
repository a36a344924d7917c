// Quantized weights as GGUF files have them: small whole numbers, scaled in groups.
//
//   weight = unit * multiple * (code - centre) - minimum_unit * minimum_multiple
//
// A block of weights shares the units, and each group within it has its own multiples. GGUF's dozen types
// differ in these sizes, and in how their bits are shuffled. `formats` undoes the shuffle, and `kernels`
// computes on the codes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace attn_run {

struct CodeLayout {
  std::string_view name;
  size_t bits;   // of a code
  size_t group;  // 16 or 32 weights
  size_t block;  // 256 weights, or else one group, whose multiples are 1
  int centre;
  bool has_minimum = false;
  bool has_levels = false;  // a code stands for its entry in code_levels
};

inline constexpr std::array<CodeLayout, 12> code_layouts{{
    {"Q4_0", 4, 32, 32, 8},
    {"Q4_1", 4, 32, 32, 0, true},
    {"Q5_0", 5, 32, 32, 16},
    {"Q5_1", 5, 32, 32, 0, true},
    {"Q8_0", 8, 32, 32, 128},
    {"IQ4_NL", 4, 32, 32, 128, false, true},
    {"Q2_K", 2, 16, 256, 0, true},
    {"Q3_K", 3, 16, 256, 4},
    {"Q4_K", 4, 32, 256, 0, true},
    {"Q5_K", 5, 32, 256, 0, true},
    {"Q6_K", 6, 16, 256, 32},
    {"IQ4_XS", 4, 32, 256, 128, false, true},
}};

// Spaced to suit weights, around 128.
inline constexpr std::array<uint8_t, 16> code_levels{1,   24,  45,  63,  79,  93,  106, 118,
                                                     129, 141, 153, 166, 181, 197, 217, 241};

// One block, unshuffled. A layout uses the start of each array.
struct CodeBlock {
  std::array<uint8_t, 256> codes{};
  std::array<int8_t, 16> multiples{};
  std::array<int8_t, 16> minimum_multiples{};
  uint16_t unit = 0;  // the bits of an f16
  uint16_t minimum_unit = 0;
};

// Writes the block's weights, [layout.block].
void decode_block(const CodeLayout& layout, const CodeBlock& block, float* out);

}  // namespace attn_run
