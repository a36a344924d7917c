#pragma once

#include <cstddef>
#include <span>

namespace attn_run {

// The longest that a weight and its comma can be: "1.23456789e-10,".
inline constexpr size_t max_weight_text = 15;

// write_weights may scribble this far past the text that it returns.
inline constexpr size_t weight_text_slack = 32;

// Writes each weight, and a comma, in the fewest digits that read back as the same f32, whether the reader
// parses to f32 or to f64 first. Returns the end of the text.
char* write_weights(std::span<const float> weights, char* out);

}  // namespace attn_run
