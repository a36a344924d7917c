// Users' text as a short label, for an axis or a terminal.
#pragma once

#include <string>
#include <string_view>

#include "attn_run/inspect/attention_map.h"

namespace attn_run {

// In terminal columns, for printable text.
size_t display_width(std::string_view text);

std::string align_right(const std::string& text, size_t width);

// Printable, visible even if it is all spaces, and cut with an ellipsis to at most `width` columns.
std::string make_label(std::string_view text, size_t width);

inline std::string_view merge_name(Merge merge) { return merge == Merge::mean ? "mean" : "max"; }

// The row's token in at most `width` columns. If the map names choices, "to → Mary" in about twice that.
std::string row_label(const AttentionMap& map, size_t position, size_t width);

// "Attention", or for a model with an encoder, which: "Cross-attention".
std::string_view attention_title(const AttentionMap& map);

// "Layer 5, head 1" or "Layer 5, mean of 12 heads", after that title if the model has an encoder.
std::string matrix_title(const AttentionMap& map, size_t layer, size_t matrix);

}  // namespace attn_run
