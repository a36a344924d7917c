#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/report/experiments.h"
#include "attn_run/report/figure.h"
#include "label.h"
#include "text_table.h"

namespace attn_run {
namespace {

constexpr size_t strongest_count = 8;
constexpr size_t token_columns = 8;

std::string title(const PatchEffects& effects) {
  return fmt::format("Patching {} by {}", effects.site.name, effects.site.by_head() ? "head" : "position");
}

std::string describe_runs(const PatchEffects& effects) {
  return fmt::format("{} pair{}, logit difference {} clean and {} corrupt", with_commas(effects.pairs),
                     effects.pairs == 1 ? "" : "s", format_fixed(effects.clean, 4),
                     format_fixed(effects.corrupt, 4));
}

// The positions before the prompts first differ have no effect, and would only crowd a table.
Range shown_cells(const PatchEffects& effects) {
  Range cells{0, effects.effect[0].size()};
  const auto is_zero = [&](const std::vector<double>& layer) { return layer[cells.begin] == 0; };
  while (!effects.site.by_head() && cells.size() > 1 && std::ranges::all_of(effects.effect, is_zero))
    ++cells.begin;
  return cells;
}

std::string grid_table(const PatchEffects& effects, const std::vector<std::string>& tokens, Range cells) {
  std::vector<Cells> rows{{effects.site.by_head() ? "head" : "position"}};
  for (const size_t cell : cells.indices()) rows.back().push_back(std::to_string(cell));
  if (!tokens.empty()) {
    rows.push_back({""});
    for (const size_t cell : cells.indices()) rows.back().push_back(make_label(tokens[cell], token_columns));
  }
  for (size_t layer = 0; layer < effects.effect.size(); ++layer) {
    rows.push_back({fmt::format("layer {:>{}}", layer, std::to_string(effects.effect.size() - 1).size())});
    for (const size_t cell : cells.indices())
      rows.back().push_back(align_right(format_fixed(effects.effect[layer][cell], 2), 5));
  }
  return format_table(rows);
}

std::string strongest_table(const PatchEffects& effects, const std::vector<std::string>& tokens) {
  using Place = std::pair<size_t, size_t>;
  std::vector<Place> places;
  for (size_t layer = 0; layer < effects.effect.size(); ++layer) {
    for (size_t cell = 0; cell < effects.effect[layer].size(); ++cell) {
      if (effects.effect[layer][cell] != 0) places.emplace_back(layer, cell);
    }
  }
  std::ranges::stable_sort(places, std::greater(),
                           [&](Place place) { return std::abs(effects.effect[place.first][place.second]); });
  places.resize(std::min(places.size(), strongest_count));

  const bool by_head = effects.site.by_head();
  std::vector<Cells> rows{by_head ? Cells{"head", "effect"} : Cells{"layer", "position", "token", "effect"}};
  for (const auto& [layer, cell] : places) {
    rows.push_back(by_head ? Cells{fmt::format("{}.{}", layer, cell)}
                           : Cells{std::to_string(layer), std::to_string(cell),
                                   make_label(tokens[cell], 2 * token_columns)});
    rows.back().push_back(format_fixed(effects.effect[layer][cell], 4));
  }
  return format_table(rows);
}

}  // namespace

std::string effects_table(const PatchEffects& effects, const std::vector<std::string>& tokens) {
  const Range cells = shown_cells(effects);
  return fmt::format(
      "{}: {}\nAn effect of 1 restores the clean difference, and 0 changes nothing.\n\n{}{}\nStrongest:\n{}",
      title(effects), describe_runs(effects), grid_table(effects, tokens, cells),
      cells.begin > 0 ? "Earlier positions have no effect.\n" : "", strongest_table(effects, tokens));
}

std::string effects_json(const PatchEffects& effects, const std::vector<std::string>& tokens) {
  Json result{{"site", effects.site.name},
              {"pairs", effects.pairs},
              {"clean", effects.clean},
              {"corrupt", effects.corrupt}};
  if (!tokens.empty()) result["tokens"] = tokens;
  result["effect"] = effects.effect;
  return result.dump() + "\n";
}

std::string effects_svg(const PatchEffects& effects, const std::vector<std::string>& tokens,
                        const std::string& subject) {
  HeatMap map{.title = fmt::format("{} in {}", title(effects), subject),
              .subtitle = describe_runs(effects),
              .grid = {effects.effect.size(), effects.effect[0].size()},
              .rows = {"layer"},
              .columns = {effects.site.by_head() ? "head" : "position"},
              .quantity = "share of the clean difference restored",
              .scale = ColourScale::diverging};
  for (size_t position = 0; position < tokens.size(); ++position)
    map.columns.labels.push_back(fmt::format("{} {}", make_label(tokens[position], 12), position));
  for (size_t layer = 0; layer < map.grid.rows; ++layer) {
    for (size_t cell = 0; cell < map.grid.columns; ++cell)
      map.grid.at(layer, cell) = static_cast<float>(effects.effect[layer][cell]);
  }
  return heat_maps_svg({&map, 1});
}

}  // namespace attn_run
