#include "attn_run/report/figure.h"

#include <algorithm>
#include <array>

#include "label.h"
#include "svg.h"

namespace attn_run {
namespace {

constexpr double longest_side = 520;
constexpr double largest_cell = 26;
constexpr double least_label_pitch = 8;
constexpr size_t label_columns = 18;

// The labels of an axis that there is room to show.
struct Ticks {
  std::vector<std::string> labels;
  double first = 0;  // the distance of the first from the axis's start
  double pitch = 0;
  double size = 0;  // of the font
  double widest = 0;
};

// Labels that skip cells are a ruler, which wants round steps and more air than a list does.
size_t label_step(double cell) {
  if (cell >= least_label_pitch) return 1;
  size_t step = 5;
  while (cell * static_cast<double>(step) < 4 * least_label_pitch) step *= 2;
  return step;
}

Ticks choose_ticks(const Axis& axis, size_t count, double cell) {
  const size_t step = label_step(cell);
  Ticks ticks{.first = cell / 2, .pitch = cell * static_cast<double>(step)};
  ticks.size = std::min(10.0, ticks.pitch - 1);
  for (size_t i = 0; i < count; i += step) {
    const std::string label = axis.labels.empty() ? std::to_string(i) : axis.labels[i];
    ticks.labels.push_back(axis.labels_are_made ? label : make_label(label, label_columns));
    ticks.widest = std::max(ticks.widest, text_width(ticks.labels.back(), ticks.size));
  }
  return ticks;
}

double cell_size(size_t count) {
  return std::min(largest_cell, longest_side / static_cast<double>(std::max<size_t>(count, 1)));
}

}  // namespace

Box draw_heat_map(Svg& svg, Point corner, const HeatMap& map) {
  const Grid& grid = map.grid;
  // Cells are square, unless that would cost a few rows their labels.
  const double cell_width = cell_size(std::max(grid.rows, grid.columns));
  const double cell_height = std::min(cell_size(grid.rows), std::max(cell_width, 13.0));
  const Ticks rows = choose_ticks(map.rows, grid.rows, cell_height);
  const Ticks columns = choose_ticks(map.columns, grid.columns, cell_width);
  const Box box{corner.x + rows.widest + 24, corner.y + (map.subtitle.empty() ? 26 : 44),
                cell_width * static_cast<double>(grid.columns), cell_height * static_cast<double>(grid.rows)};

  svg.heading(corner, map.title, map.subtitle);
  const Colours colours = Colours::covering({&grid, 1}, map.scale);
  svg.cells(box, grid, colours);
  svg.colour_bar({box.right() + 14, box.y, 10, std::clamp(box.height, 70.0, 180.0)}, colours, map.quantity);

  double y = box.y + rows.first;
  for (const std::string& label : rows.labels) {
    svg.text({box.x - 5, y}, label, {.size = rows.size, .anchor = "end"});
    y += rows.pitch;
  }
  const bool upright = columns.widest < columns.pitch - 2;
  double x = box.x + columns.first;
  for (const std::string& label : columns.labels) {
    svg.text({x, box.bottom() + (upright ? 10 : 5)}, label,
             {.size = columns.size, .anchor = upright ? "middle" : "end", .angle = upright ? 0.0 : -90.0});
    x += columns.pitch;
  }
  svg.text({corner.x + 5, box.y + box.height / 2}, map.rows.title,
           {.anchor = "middle", .colour = muted_colour, .angle = -90});
  svg.text({box.x + box.width / 2, box.bottom() + (upright ? 10 : columns.widest) + 17}, map.columns.title,
           {.anchor = "middle", .colour = muted_colour});
  return box;
}

std::string heat_maps_svg(std::span<const HeatMap> maps) {
  constexpr double gap = 28;
  Svg svg;
  std::array<double, 3> lefts{};
  double top = 0;
  for (size_t i = 0; i < maps.size(); ++i) {
    if (i > 0 && i < lefts.size()) lefts[i] = svg.extent().x + gap;
    if (i > 0 && i % lefts.size() == 0) top = svg.extent().y + gap;
    draw_heat_map(svg, {lefts[i % lefts.size()], top}, maps[i]);
  }
  return svg.finish();
}

}  // namespace attn_run
