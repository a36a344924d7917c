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
constexpr size_t most_heads = 24;

// A line of a table or a plot: a layer or, in a sweep by head and position, a head.
struct EffectLine {
  std::string name;
  std::vector<double> cells;  // NaN for a head outside the grid
};

bool is_by_both(const PatchEffects& effects) {
  return effects.grid.site.by_head() && effects.grid.by_position();
}

std::string_view column_name(const PatchEffects& effects) {
  return effects.grid.by_position() ? "position" : "head";
}

std::vector<EffectLine> effect_lines(const PatchEffects& effects) {
  std::vector<EffectLine> lines;
  for (size_t layer = 0; layer < effects.effect.size(); ++layer) {
    if (!is_by_both(effects)) lines.push_back({std::to_string(layer)});
    for (size_t head = 0; head < effects.heads; ++head) {
      const bool is_patched = effects.grid.has(layer, head);
      if (is_by_both(effects) && !is_patched) continue;
      if (is_by_both(effects)) lines.push_back({fmt::format("{}.{}", layer, head)});
      for (size_t position = 0; position < effects.positions; ++position)
        lines.back().cells.push_back(is_patched ? effects.at(layer, head, position) : Grid::no_value);
    }
  }
  return lines;
}

// Of a sweep by head and position, only the heads with the largest effects, in their own order.
std::vector<EffectLine> shown_lines(const PatchEffects& effects) {
  std::vector<EffectLine> lines = effect_lines(effects);
  const auto peak = [](const EffectLine& line) {
    return std::max(std::ranges::max(line.cells), -std::ranges::min(line.cells));
  };
  while (is_by_both(effects) && lines.size() > most_heads)
    lines.erase(std::ranges::min_element(lines, {}, peak));
  return lines;
}

std::string title(const PatchEffects& effects) {
  return fmt::format("Patching {} by {}", effects.grid.site.name,
                     is_by_both(effects) ? "head and position" : column_name(effects));
}

std::string describe_runs(const PatchEffects& effects) {
  return fmt::format("{} pair{}, {} {} clean and {} corrupt", with_commas(effects.pairs),
                     effects.pairs == 1 ? "" : "s", effects.measure_name(), format_fixed(effects.clean, 4),
                     format_fixed(effects.corrupt, 4));
}

// The positions before the prompts first differ have no effect, and would only crowd a table.
Range shown_cells(const PatchEffects& effects, const std::vector<EffectLine>& lines) {
  Range cells{0, lines[0].cells.size()};
  const auto is_zero = [&](const EffectLine& line) { return line.cells[cells.begin] == 0; };
  while (effects.grid.by_position() && cells.size() > 1 && std::ranges::all_of(lines, is_zero)) ++cells.begin;
  return cells;
}

std::string grid_table(const PatchEffects& effects, const std::vector<EffectLine>& lines,
                       const std::vector<std::string>& tokens) {
  const Range cells = shown_cells(effects, lines);
  std::vector<Cells> rows{{std::string(column_name(effects))}};
  for (const size_t cell : cells.indices()) rows.back().push_back(std::to_string(cell));
  if (!tokens.empty()) {
    rows.push_back({""});
    for (const size_t cell : cells.indices()) rows.back().push_back(make_label(tokens[cell], token_columns));
  }
  for (const EffectLine& line : lines) {
    if (std::ranges::all_of(line.cells, [](double effect) { return std::isnan(effect); })) continue;
    rows.push_back(
        {is_by_both(effects) ? line.name : "layer " + align_right(line.name, lines.back().name.size())});
    for (const size_t cell : cells.indices())
      rows.back().push_back(
          align_right(std::isnan(line.cells[cell]) ? "-" : format_fixed(line.cells[cell], 2), 5));
  }
  std::string table = format_table(rows);
  if (cells.begin > 0) table += "Earlier positions have no effect.\n";
  if (lines.size() < effect_lines(effects).size()) table += "The other heads have smaller effects.\n";
  return table;
}

std::string strongest_table(const PatchEffects& effects, const std::vector<EffectLine>& lines,
                            const std::vector<std::string>& tokens) {
  using Place = std::pair<const EffectLine*, size_t>;
  const auto size_at = [](Place place) { return std::abs(place.first->cells[place.second]); };
  std::vector<Place> places;
  for (const EffectLine& line : lines) {
    for (size_t cell = 0; cell < line.cells.size(); ++cell) {
      if (size_at({&line, cell}) > 0) places.emplace_back(&line, cell);
    }
  }
  std::ranges::stable_sort(places, std::greater(), size_at);
  places.resize(std::min(places.size(), strongest_count));

  const bool by_position = effects.grid.by_position();
  std::vector<Cells> rows{by_position
                              ? Cells{is_by_both(effects) ? "head" : "layer", "position", "token", "effect"}
                              : Cells{"head", "effect"}};
  for (const auto& [line, cell] : places) {
    rows.push_back(by_position
                       ? Cells{line->name, std::to_string(cell), make_label(tokens[cell], 2 * token_columns)}
                       : Cells{fmt::format("{}.{}", line->name, cell)});
    rows.back().push_back(format_fixed(line->cells[cell], 4));
  }
  return format_table(rows);
}

Json layer_json(const PatchEffects& effects, size_t layer) {
  if (!effects.grid.site.by_head()) return effects.effect[layer];
  Json heads = Json::array();
  for (size_t head = 0; head < effects.heads; ++head) {
    const double* own = &effects.effect[layer][head * effects.positions];
    const Json value = is_by_both(effects) ? Json(std::vector(own, own + effects.positions)) : Json(*own);
    heads.push_back(effects.grid.has(layer, head) ? value : Json());
  }
  return heads;
}

}  // namespace

std::string effects_table(const PatchEffects& effects, const std::vector<std::string>& tokens) {
  const std::vector<EffectLine> lines = shown_lines(effects);
  return fmt::format(
      "{}: {}\nAn effect of 1 restores the clean {}, and 0 changes nothing.\n\n{}\nStrongest:\n{}",
      title(effects), describe_runs(effects), effects.has_wrong ? "difference" : "value",
      grid_table(effects, lines, tokens), strongest_table(effects, lines, tokens));
}

std::string effects_json(const PatchEffects& effects, const std::vector<std::string>& tokens) {
  Json result{{"site", effects.grid.site.name},
              {"pairs", effects.pairs},
              {"measure", effects.has_wrong ? "logit_difference" : "logprob"},
              {"clean", effects.clean},
              {"corrupt", effects.corrupt}};
  if (!tokens.empty()) result["tokens"] = tokens;
  for (size_t layer = 0; layer < effects.effect.size(); ++layer)
    result["effect"].push_back(layer_json(effects, layer));
  return result.dump() + "\n";
}

std::string effects_svg(const PatchEffects& effects, const std::vector<std::string>& tokens,
                        const std::string& subject) {
  const std::vector<EffectLine> lines = shown_lines(effects);
  HeatMap map{
      .title = fmt::format("{} in {}", title(effects), subject),
      .subtitle = describe_runs(effects),
      .grid = {lines.size(), lines[0].cells.size()},
      .rows = {is_by_both(effects) ? "head" : "layer"},
      .columns = {std::string(column_name(effects))},
      .quantity = fmt::format("share of the clean {} restored", effects.has_wrong ? "difference" : "value"),
      .scale = ColourScale::diverging};
  for (size_t position = 0; position < tokens.size(); ++position)
    map.columns.labels.push_back(fmt::format("{} {}", make_label(tokens[position], 12), position));
  for (size_t row = 0; row < lines.size(); ++row) {
    map.rows.labels.push_back(lines[row].name);
    for (size_t cell = 0; cell < map.grid.columns; ++cell)
      map.grid.at(row, cell) = static_cast<float>(lines[row].cells[cell]);
  }
  return heat_maps_svg({&map, 1});
}

}  // namespace attn_run
