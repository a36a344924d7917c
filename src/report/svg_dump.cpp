#include <algorithm>
#include <cmath>
#include <functional>

#include "attn_run/base/error.h"
#include "attn_run/inspect/attention_blocks.h"
#include "label.h"
#include "pooling.h"
#include "svg.h"
#include "writers.h"

namespace attn_run {
namespace {

// Cells along a matrix's side. All matrices together have about 300,000, which keeps a file near a megabyte.
size_t side_cells(const AttentionMap& map) {
  const double share = 300'000.0 / static_cast<double>(count_matrices(map));
  return std::clamp<size_t>(static_cast<size_t>(std::sqrt(share)), 8, 256);
}

std::string subtitle(const AttentionMap& map, Pooling pooling) {
  std::vector<std::string> notes = reduction_notes(map, pooling);
  const std::string length = map.source
                                 ? fmt::format("{} source and {} output tokens", with_commas(map.keys()),
                                               with_commas(map.tokens.size() - map.prompt_tokens))
                                 : with_commas(map.keys()) + (map.keys() == 1 ? " token" : " tokens");
  notes.insert(notes.begin(), {map.model, length});
  return fmt::format("{}", fmt::join(notes, " · "));
}

// Tokens while each can have a label; beyond that, positions.
Axis token_axis(std::string_view title, Range positions, size_t step,
                const std::function<std::string(size_t)>& label_of) {
  const bool by_token = positions.size() <= 64;
  Axis axis{fmt::format("{} {}", title, by_token ? "token" : "position")};
  for (size_t position = positions.begin; position < positions.end; position += step) {
    axis.labels.push_back(by_token ? label_of(position) : std::to_string(position));
  }
  return axis;
}

Axis query_axis(const AttentionMap& map, size_t step) {
  Axis axis = token_axis(map.source ? "Output" : "Query", map.queries, step,
                         [&](size_t row) { return row_label(map, row, 18); });
  axis.labels_are_made = true;
  return axis;
}

Axis key_axis(const AttentionMap& map, size_t step) {
  return token_axis(map.source ? "Source" : "Key", {0, map.keys()}, step,
                    [&](size_t key) { return map.key_tokens()[key]; });
}

void draw_one(Svg& svg, const AttentionMap& map, Pooling pooling, const Grid& grid) {
  const Box box = draw_heat_map(svg, {},
                                {.title = matrix_title(map, 0, 0),
                                 .subtitle = subtitle(map, pooling),
                                 .grid = grid,
                                 .rows = query_axis(map, pooling.queries),
                                 .columns = key_axis(map, pooling.keys),
                                 .quantity = "Weight"});
  if (map.has_encoder || map.names_choices) return;
  if (map.prompt_tokens <= map.queries.begin || map.prompt_tokens >= map.queries.end) return;
  const double y = box.y + box.height * static_cast<double>(map.prompt_tokens - map.queries.begin) /
                               static_cast<double>(grid.rows * pooling.queries);
  svg.dashed_line({box.x, y}, {box.right(), y});
  svg.text({0, svg.extent().y + 14}, "Rows below the dashed line are generated tokens.",
           {.size = 9, .colour = muted_colour});
}

// A layer per row, unless layers have one matrix each: those wrap into a block.
void draw_many(Svg& svg, const AttentionMap& map, Pooling pooling, std::span<const Grid> grids) {
  const bool wraps = grids.size() == map.layers.size();
  size_t across = wraps ? static_cast<size_t>(std::ceil(std::sqrt(grids.size()))) : 0;
  for (size_t layer = 0; layer < map.layers.size(); ++layer) across = std::max(across, map.matrices(layer));
  const double width = std::clamp(720 / static_cast<double>(across), 44.0, 180.0);
  const double aspect = static_cast<double>(map.queries.size()) / static_cast<double>(map.keys());
  const double height = std::clamp(width * aspect, 12.0, 2 * width);
  const Point pitch{width + 8, height + 20};
  constexpr double top = 56;

  svg.heading({},
              map.merge
                  ? fmt::format("{} by layer, {} of heads", attention_title(map), merge_name(*map.merge))
                  : fmt::format("{} by layer and head", attention_title(map)),
              subtitle(map, pooling));
  const Colours colours = Colours::covering(grids, ColourScale::sequential);
  for (size_t layer = 0, index = 0; layer < map.layers.size(); ++layer) {
    const AttentionMap::Layer& chosen = map.layers[layer];
    for (size_t matrix = 0; matrix < map.matrices(layer); ++matrix, ++index) {
      const Point at{pitch.x * static_cast<double>(wraps ? index % across : matrix),
                     top + pitch.y * static_cast<double>(wraps ? index / across : layer)};
      svg.text({at.x, at.y - 7},
               map.merge ? fmt::format("Layer {}", chosen.number)
                         : fmt::format("{}.{}", chosen.number, chosen.heads[matrix]),
               {.size = 9});
      svg.cells({at.x, at.y, width, height}, grids[index], colours);
    }
  }
  const double bar_height = std::clamp(svg.extent().y - top, 70.0, 180.0);
  svg.colour_bar({pitch.x * static_cast<double>(across) + 8, top, 10, bar_height}, colours, "Weight");
  const std::string note = map.source ? "The output runs down and the source runs across."
                                      : "Queries run down and keys run across.";
  svg.text({0, svg.extent().y + 16},
           note + (map.kind == AttentionKind::decoder ? " Masked cells are blank." : ""),
           {.size = 9, .colour = muted_colour});
}

}  // namespace

void write_svg(const AttentionMap& map, OutputFile& file, size_t threads) {
  const Pooling pooling = pooling_to_fit(map, side_cells(map), side_cells(map));
  const std::vector<Grid> grids = pool_attention(map, pooling, threads);
  Svg svg;
  if (grids.size() == 1) {
    draw_one(svg, map, pooling, grids[0]);
  } else {
    draw_many(svg, map, pooling, grids);
  }
  file.write(svg.finish());
}

uint64_t most_svg_bytes(const AttentionMap& map, size_t tokens) {
  const size_t cells =
      std::min(map.queries.size(), side_cells(map)) * std::min(most_keys(map, tokens), side_cells(map));
  constexpr size_t labels_and_bar = 40'000;
  const size_t per_matrix = 500 + 30 * std::min<size_t>(cells, 129) + 10 * cells;  // frame, colours, strokes
  return labels_and_bar + count_matrices(map) * per_matrix;
}

}  // namespace attn_run
