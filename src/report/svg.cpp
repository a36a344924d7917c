#include "svg.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "attn_run/base/utf8.h"
#include "label.h"
#include "palette.h"

namespace attn_run {
namespace {

// Steps of colour. The count is even, so that a diverging scale has a level at 0.
constexpr int top_level = 128;

// -1 for no value.
int level_of(float value, const Colours& colours) {
  if (std::isnan(value)) return -1;
  const float share = (value - colours.lowest()) / (colours.limit - colours.lowest());
  return static_cast<int>(std::lround(std::clamp(share, 0.0f, 1.0f) * top_level));
}

uint32_t colour_of(int level, ColourScale scale) {
  const Ramp& ramp = scale == ColourScale::diverging ? diverging_ramp : ramp_on_light;
  constexpr uint32_t between = top_level / (Ramp().size() - 1);
  const uint32_t stop = static_cast<uint32_t>(level) / between;
  const uint32_t past = static_cast<uint32_t>(level) % between;
  if (past == 0) return ramp[stop];
  uint32_t colour = 0;
  for (const int shift : {0, 8, 16}) {
    const uint32_t sum =
        (ramp[stop] >> shift & 255) * (between - past) + (ramp[stop + 1] >> shift & 255) * past;
    colour |= sum / between << shift;
  }
  return colour;
}

}  // namespace

std::string escape_xml(std::string_view text, std::string_view kept) {
  const std::string safe = printable_except(kept, text);
  std::string escaped;
  for (std::string_view rest = safe; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {  // XML has no way to hold these two.
      escaped += "\uFFFD";
      rest.remove_prefix(2);
    } else if (rest[0] == '<' || rest[0] == '>' || rest[0] == '&') {
      escaped += fmt::format("&#{};", int{rest[0]});
    } else {
      escaped += rest[0];
    }
  }
  return escaped;
}

double text_width(std::string_view text, double size) {
  return 0.58 * size * static_cast<double>(display_width(printable(text)));
}

Colours Colours::covering(std::span<const Grid> grids, ColourScale scale) {
  float limit = 0;
  for (const Grid& grid : grids) {
    for (const float value : grid.cells) {
      if (std::isfinite(value)) limit = std::max(limit, std::abs(value));
    }
  }
  return {scale, limit > 0 ? limit : 1};
}

void Svg::cover(Point point) { extent_ = {std::max(extent_.x, point.x), std::max(extent_.y, point.y)}; }

void Svg::text(Point at, std::string_view text, const TextStyle& style) {
  if (text.empty()) return;
  body_ += fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}){}" y="{:.1f}" font-size="{:.3g}" text-anchor="{}" fill="{}"{}>{}</text>)svg"
      "\n",
      at.x, at.y, style.angle == 0 ? "" : fmt::format(" rotate({})", style.angle), 0.35 * style.size,
      style.size, style.anchor, style.colour, style.bold ? R"( font-weight="bold")" : "", escape_xml(text));
  const bool runs_right = style.angle == 0 && style.anchor == "start";
  cover({at.x + (runs_right ? text_width(text, style.size) : style.size / 2), at.y + style.size / 2});
}

void Svg::heading(Point at, std::string_view title, std::string_view subtitle) {
  text({at.x, at.y + 7}, title, {.size = 14, .bold = true});
  text({at.x, at.y + 25}, subtitle, {.colour = muted_colour});
}

void Svg::dashed_line(Point from, Point to) {
  body_ += fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#b95c14" stroke-dasharray="3 2"/>)"
                       "\n",
                       from.x, from.y, to.x, to.y);
}

// A path per colour, and a stroke per run of like cells, takes a tenth of the bytes of a rectangle per cell.
void Svg::cells(Box box, const Grid& grid, const Colours& colours) {
  cover({box.right(), box.bottom()});
  if (grid.cells.empty()) return;
  std::map<int, std::string> paths;
  for (size_t row = 0; row < grid.rows; ++row) {
    for (size_t column = 0, end = 0; column < grid.columns; column = end) {
      const int level = level_of(grid.at(row, column), colours);
      while (end < grid.columns && level_of(grid.at(row, end), colours) == level) ++end;
      if (level >= 0) paths[level] += fmt::format("M{} {}h{}", column, row, end - column);
    }
  }
  body_ += fmt::format(
      R"svg(<g transform="translate({:.1f} {:.1f}) scale({:.5g} {:.5g}) translate(0 .5)" shape-rendering="crispEdges">)svg",
      box.x, box.y, box.width / static_cast<double>(grid.columns),
      box.height / static_cast<double>(grid.rows));
  for (const auto& [level, path] : paths) {
    body_ += fmt::format("\n<path stroke=\"#{:06x}\" d=\"{}\"/>", colour_of(level, colours.scale), path);
  }
  body_ += fmt::format(
      "</g>\n"
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" stroke="#c5cad6" stroke-width=".5"/>)"
      "\n",
      box.x, box.y, box.width, box.height);
}

void Svg::colour_bar(Box box, const Colours& colours, std::string_view quantity) {
  const auto value_at = [&](float depth) {
    return colours.limit - depth * (colours.limit - colours.lowest());
  };
  Grid levels{top_level + 1, 1};
  for (size_t row = 0; row < levels.rows; ++row)
    levels.at(row, 0) = value_at(static_cast<float>(row) / top_level);
  cells(box, levels, colours);
  double widest = 0;
  for (const float depth : {0.0f, 0.5f, 1.0f}) {
    const std::string tick = fmt::format("{:.3g}", value_at(depth));
    text({box.right() + 5, box.y + depth * box.height}, tick, {.size = 9});
    widest = std::max(widest, text_width(tick, 9));
  }
  text({box.right() + widest + 15, box.y + box.height / 2}, quantity,
       {.anchor = "middle", .colour = muted_colour, .angle = -90});
}

std::string Svg::finish() const {
  constexpr double margin = 14;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="{2} {2} {0:.0f} {1:.0f}" )"
      R"(font-family="Helvetica, Arial, sans-serif" fill="none" xml:space="preserve">)"
      "\n"
      R"(<rect x="{2}" y="{2}" width="{0:.0f}" height="{1:.0f}" fill="#fff"/>)"
      "\n{3}</svg>\n",
      extent_.x + 2 * margin, extent_.y + 2 * margin, -margin, body_);
}

}  // namespace attn_run
