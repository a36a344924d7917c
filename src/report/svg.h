#pragma once

#include <span>
#include <string>
#include <string_view>

#include "attn_run/report/figure.h"

namespace attn_run {

// Any text as the content of an SVG or HTML element. Control characters but those in `kept` become escapes.
std::string escape_xml(std::string_view text, std::string_view kept = "");

struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;

  double right() const { return x + width; }
  double bottom() const { return y + height; }
};

struct TextStyle {
  double size = 10;
  std::string_view anchor = "start";
  std::string_view colour = "#1c2130";
  double angle = 0;  // degrees, clockwise
  bool bold = false;
};

inline constexpr std::string_view muted_colour = "#5d6577";

// An estimate, as the reader's font is not known.
double text_width(std::string_view text, double size);

// Maps values to colours.
struct Colours {
  ColourScale scale = ColourScale::sequential;
  float limit = 1;

  static Colours covering(std::span<const Grid> grids, ColourScale scale);

  float lowest() const { return scale == ColourScale::diverging ? -limit : 0; }
};

// A drawing on white that grows to hold what is put in it, with a margin. It uses only the shapes and
// attributes that vector editors and LaTeX converters all read.
class Svg {
 public:
  // `at` is at the middle of the text's height. Any bytes are safe.
  void text(Point at, std::string_view text, const TextStyle& style);
  void heading(Point at, std::string_view title, std::string_view subtitle);
  void dashed_line(Point from, Point to);
  void cells(Box box, const Grid& grid, const Colours& colours);
  void colour_bar(Box box, const Colours& colours, std::string_view quantity);

  // The bottom right corner of all that was drawn.
  Point extent() const { return extent_; }

  std::string finish() const;

 private:
  void cover(Point point);

  std::string body_;
  Point extent_;
};

// Draws `map` with its top left corner at `corner`, and returns where its cells are.
Box draw_heat_map(Svg& svg, Point corner, const HeatMap& map);

}  // namespace attn_run
