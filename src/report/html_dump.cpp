// The viewer's page is viewer/index.html with data before its closing tags: a block of base64 per matrix,
// of one kind of attention after another, and then the headers. viewer/data.js reads them.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "attn_run/base/base64.h"
#include "attn_run/base/json.h"
#include "attn_run/inspect/attention_blocks.h"
#include "attn_run/inspect/head_scores.h"
#include "attn_run/inspect/top_keys.h"
#include "palette.h"
#include "viewer/page.h"
#include "writers.h"

namespace attn_run {
namespace {

// With one key, hiding the first token would leave most rows empty.
constexpr size_t least_kept_keys = 2;

// How many keys of each row the page holds as (key, weight) pairs; 0 is all of them, as weights alone.
size_t kept_keys(const AttentionMap& map, size_t tokens, uint64_t budget) {
  if (!map.top_keys && count_cells(map, tokens) * sizeof(float) <= budget) return 0;
  const size_t wanted = map.top_keys ? std::min(map.top_keys, tokens) : tokens;
  size_t kept = std::min(wanted, least_kept_keys);
  for (size_t step = std::bit_floor(wanted); step > 0; step /= 2) {
    if (kept + step <= wanted && count_cells(map, kept + step) * sizeof(KeyWeight) <= budget) kept += step;
  }
  return kept;
}

struct PackedRows {
  std::string bytes;
  HeadScores scores;
  TopKeys top;

  template <class T>
  void append(std::span<const T> items) {
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
  }

  void pack(const AttentionMap::Layer& layer, Range positions, ConstRows weights, size_t kept) {
    bytes.clear();
    for (size_t row = 0; row < weights.rows; ++row) {
      const Range visible = layer.visible(positions.begin + row);
      if (kept) {
        append(top.find(weights[row], visible, kept));
      } else {
        append(weights[row].subspan(visible.begin, visible.size()));
      }
    }
  }
};

// Encodes the start of `pending` and leaves the rest, so that only a matrix's last piece is padded.
std::string take_base64(std::string& pending, bool last) {
  const size_t count = last ? pending.size() : pending.size() / 3 * 3;
  std::string text = to_base64(std::as_bytes(std::span(pending).first(count)));
  pending.erase(0, count);
  return text;
}

// For each distinct mask, the first key and the end of the keys that each row sees; and each layer's mask.
Json describe_masks(const AttentionMap& map) {
  std::vector<std::vector<size_t>> masks;
  std::vector<size_t> by_layer;
  for (const AttentionMap::Layer& layer : map.layers) {
    std::vector<size_t> bounds;
    for (const size_t query : map.queries.indices()) {
      const Range visible = layer.visible(query);
      bounds.insert(bounds.end(), {visible.begin, visible.end});
    }
    by_layer.push_back(static_cast<size_t>(std::ranges::find(masks, bounds) - masks.begin()));
    if (by_layer.back() == masks.size()) masks.push_back(std::move(bounds));
  }
  return {{"bounds", masks}, {"by_layer", by_layer}};
}

Json describe_predictions(const AttentionMap& map, size_t threads) {
  Json by_row = Json::object();
  if (!map.predict) return by_row;
  for (const Prediction& prediction : map.predict(threads)) {
    Json& list = by_row[std::to_string(prediction.position)];
    for (const auto& [token, probability, chosen] : prediction.candidates)
      list.push_back({{"token", token}, {"probability", probability}, {"chosen", chosen}});
  }
  return by_row;
}

// What the viewer needs beside a dump's header.
Json describe_extras(const AttentionMap& map, size_t kept, std::span<const HeadScores> scores,
                     size_t threads) {
  Json extras{{"kept_keys", kept},
              {"masks", describe_masks(map)},
              {"sinks", map.sinks},
              {"predictions", describe_predictions(map, threads)}};
  for (const HeadScoreField& field : head_score_fields(map.kind))
    extras["score_fields"].push_back(
        {{"name", field.name}, {"label", field.label}, {"meaning", field.meaning}});
  for (const HeadScores& head : scores) {
    const std::optional<double> on_sinks = head.on_sinks.value();
    extras["scores"].push_back(scores_json(head, map.kind));
    extras["on_sinks"].push_back(on_sinks ? Json(*on_sinks) : Json());
  }
  return extras;
}

// Returns the map's entry in the page's header.
std::string write_matrices(const AttentionMap& map, OutputFile& file, size_t threads, uint64_t budget) {
  const size_t kept = kept_keys(map, map.keys(), budget);
  const HeadScorer scorer(map);
  std::vector<HeadScores> scores(count_matrices(map));
  std::string pending;
  stream_blocks<PackedRows>(
      map, threads,
      [&](const AttentionBlock& block, ConstRows rows, PackedRows& part) {
        part.pack(map.layers[block.layer], block.positions, rows, kept);
        part.scores = scorer.score(block, rows);
      },
      [&](const AttentionBlock& block, const PackedRows& part) {
        const bool first = block.positions.begin == map.queries.begin;
        const bool last = block.positions.end == map.queries.end;
        scores[block.index] += part.scores;
        pending += part.bytes;
        file.write((first ? R"(<script type="text/plain" class="matrix">)" : "") +
                   take_base64(pending, last) + (last ? "</script>\n" : ""));
      });
  return fmt::format("[{},{}]", dump_header(map), describe_extras(map, kept, scores, threads).dump());
}

// With no "<", no token can end the script or open a comment in it.
std::string header_element(std::string_view json) {
  std::string safe;
  for (const char letter : json)
    safe += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return R"(<script type="application/json" id="header">)" + safe + "</script>\n";
}

uint64_t budget_share(const AttentionMap& map, uint64_t budget) {
  return budget / (1 + map.other_kinds.size());
}

uint64_t most_matrix_bytes(const AttentionMap& map, size_t tokens, uint64_t budget) {
  // A shorter sequence may fill the budget more exactly than this one does.
  const uint64_t whole = count_cells(map, map.top_keys ? map.top_keys : most_keys(map, tokens)) *
                         (map.top_keys ? sizeof(KeyWeight) : sizeof(float));
  const uint64_t least = count_cells(map, least_kept_keys) * sizeof(KeyWeight);
  const uint64_t weights = std::min(whole, std::max(budget, least));
  const uint64_t predictions = 512 * (1 + map.queries.end - std::min(map.queries.end, map.prompt_tokens));
  return header_bytes(map, tokens) + describe_masks(map).dump().size() + predictions +
         320 * count_matrices(map) + divide_up(weights, 3) * 4;
}

}  // namespace

void write_html(const AttentionMap& map, OutputFile& file, size_t threads, uint64_t budget) {
  const size_t body_end = viewer_page.rfind("</body>");
  file.write(viewer_page.substr(0, body_end));
  std::string stacks = write_matrices(map, file, threads, budget_share(map, budget));
  for (const AttentionMap& other : map.other_kinds)
    stacks += "," + write_matrices(other, file, threads, budget_share(map, budget));
  const Json ramps{{"light", ramp_on_light}, {"dark", ramp_on_dark}};
  file.write(header_element(fmt::format(R"({{"ramps":{},"stacks":[{}]}})", ramps.dump(), stacks)));
  file.write(viewer_page.substr(body_end));
}

uint64_t most_html_bytes(const AttentionMap& map, size_t tokens) {
  const uint64_t budget = budget_share(map, viewer_budget);
  uint64_t bytes = viewer_page.size() + most_matrix_bytes(map, tokens, budget);
  for (const AttentionMap& other : map.other_kinds)
    bytes += most_matrix_bytes(other, std::max(tokens, other.queries.end), budget);
  return bytes;
}

}  // namespace attn_run
