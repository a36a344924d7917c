// The writer of each dump format, with the most bytes that it can write for a sequence of `tokens`.
#pragma once

#include <cstdint>
#include <string>

#include "attn_run/base/json.h"
#include "attn_run/base/output_file.h"
#include "attn_run/inspect/head_scores.h"

namespace attn_run {

// Everything but the weights, as a JSON object.
std::string dump_header(const AttentionMap& map);

// An object of the kind's scores, with null for one that is not defined.
Json scores_json(const HeadScores& scores, AttentionKind kind);

// An allowance for the header: tokens are not known until they are generated.
inline uint64_t header_bytes(const AttentionMap& map, size_t tokens) {
  return 4096 + 64 * uint64_t{tokens + (map.source ? map.keys() : 0)};
}

// The length of a row.
inline size_t most_keys(const AttentionMap& map, size_t tokens) { return map.source ? map.keys() : tokens; }

// The unmasked cells of all matrices, with at most `most_per_row` from each row.
uint64_t count_cells(const AttentionMap& map, size_t most_per_row);

void write_json(const AttentionMap& map, OutputFile& file, size_t threads);
uint64_t most_json_bytes(const AttentionMap& map, size_t tokens);

// The bytes of weights that a viewer holds before it keeps only each row's heaviest keys.
inline constexpr uint64_t viewer_budget = 24'000'000;

void write_html(const AttentionMap& map, OutputFile& file, size_t threads, uint64_t budget = viewer_budget);
uint64_t most_html_bytes(const AttentionMap& map, size_t tokens);

void write_svg(const AttentionMap& map, OutputFile& file, size_t threads);
uint64_t most_svg_bytes(const AttentionMap& map, size_t tokens);

}  // namespace attn_run
