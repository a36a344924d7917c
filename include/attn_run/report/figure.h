// Labelled heat maps of small matrices, as SVG.
#pragma once

#include <limits>
#include <span>
#include <string>
#include <vector>

namespace attn_run {

struct Grid {
  // A cell without a value is left blank.
  static constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

  size_t rows = 0;
  size_t columns = 0;
  std::vector<float> cells = std::vector<float>(rows * columns, no_value);  // [rows, columns]

  float& at(size_t row, size_t column) { return cells[row * columns + column]; }
  float at(size_t row, size_t column) const { return cells[row * columns + column]; }
};

struct Axis {
  std::string title;
  std::vector<std::string> labels;  // one per cell, and any text; left empty, cells are numbered from 0
  bool labels_are_made = false;     // they are printable and short already
};

// From 0 to the greatest value, or from -m to m for the greatest magnitude m.
enum class ColourScale { sequential, diverging };

struct HeatMap {
  std::string title;
  std::string subtitle;
  Grid grid;
  Axis rows;
  Axis columns;
  std::string quantity;  // names the colour bar
  ColourScale scale = ColourScale::sequential;
};

// A whole SVG file: the maps side by side, three to a row, each with its own colour bar.
std::string heat_maps_svg(std::span<const HeatMap> maps);

}  // namespace attn_run
