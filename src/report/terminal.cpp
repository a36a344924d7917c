#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "attn_run/inspect/attention_blocks.h"
#include "attn_run/inspect/top_keys.h"
#include "attn_run/report/dump.h"
#include "label.h"
#include "pooling.h"

namespace attn_run {
namespace {

struct Shade {
  float from;
  char plain;
  int colour;  // of the 256 that terminals share
};

// Most weights are small, so the steps start small too.
constexpr std::array<Shade, 9> shades{{{0, '.', 236},
                                       {0.01f, ':', 17},
                                       {0.02f, '-', 19},
                                       {0.05f, '=', 26},
                                       {0.1f, '+', 32},
                                       {0.2f, '*', 38},
                                       {0.35f, '#', 80},
                                       {0.5f, '%', 158},
                                       {0.75f, '@', 230}}};
constexpr size_t first_light_shade = 5;
constexpr size_t least_number_width = 6;
constexpr size_t most_explained_rows = 8;
constexpr std::string_view reset = "\x1b[0m";

size_t shade_of(float weight) {
  return static_cast<size_t>(std::ranges::count_if(shades.begin() + 1, shades.end(),
                                                   [&](const Shade& shade) { return weight >= shade.from; }));
}

std::string paint(size_t shade) {
  return fmt::format("\x1b[38;5;{};48;5;{}m", shade < first_light_shade ? 253 : 16, shades[shade].colour);
}

class Drawing {
 public:
  Drawing(const AttentionMap& map, size_t width, bool colour)
      : map_(map),
        colour_(colour),
        width_(std::max<size_t>(width, 24)),
        token_width_(std::min<size_t>(12, width_ / (map.names_choices ? 8 : 5))),
        digits_(std::to_string(std::max(map.tokens.size(), map.keys()) - 1).size()) {
    for (const size_t query : map.queries.indices())
      label_width_ = std::max(label_width_, display_width(row_label(map, query, token_width_)));
    const size_t room = width_ - margin();
    const size_t share = room / map.keys();
    cell_width_ = share >= least_number_width ? std::min<size_t>(share, 9) : std::clamp<size_t>(share, 1, 2);
    // A character is twice as tall as it is wide.
    if (share == 0) pooling_ = pooling_to_fit(map, room / 2, room);
  }

  std::string draw(size_t threads) {
    const std::vector<Grid> grids = pool_attention(map_, pooling_, threads);
    for (size_t layer = 0, index = 0; layer < map_.layers.size(); ++layer) {
      for (size_t matrix = 0; matrix < map_.matrices(layer); ++matrix, ++index) {
        const std::string title = matrix_title(map_, layer, matrix);
        add_line(colour_ ? fmt::format("\x1b[1m{}{}", title, reset) : title);
        add_line(std::string(margin(), ' ') +
                 (shows_numbers() ? key_tokens() : key_ruler(grids[index].columns)));
        for (size_t row = 0; row < grids[index].rows; ++row) add_row(grids[index], row);
        if (!shows_numbers() && map_.queries.size() <= (map_.names_choices ? most_explained_rows : 1)) {
          for (const size_t query : map_.queries.indices()) add_heaviest(layer, matrix, query);
        }
        add_line("");
      }
    }
    if (map_.source && !shows_numbers() && pooling_.keys == 1) add_source();
    add_legend();
    return text_;
  }

 private:
  size_t margin() const { return digits_ + label_width_ + 2; }
  bool shows_numbers() const { return cell_width_ >= least_number_width; }

  void add_line(std::string_view line) {
    text_ += line.substr(0, line.find_last_not_of(' ') + 1);
    text_ += '\n';
  }

  // Items side by side, on as many lines as the width needs. Each comes with its width on screen.
  void add_wrapped(const std::vector<std::pair<std::string, size_t>>& items) {
    std::string line;
    size_t used = 0;
    for (const auto& [item, width] : items) {
      if (used > 0 && used + width > width_) {
        add_line(std::exchange(line, ""));
        used = 0;
      }
      line += item + " ";
      used += width + 1;
    }
    add_line(line);
  }

  std::string key_tokens() const {
    std::string line;
    for (const std::string& token : map_.key_tokens())
      line += align_right(make_label(token, cell_width_ - 1), cell_width_);
    return line;
  }

  std::string key_ruler(size_t columns) const {
    constexpr size_t pitch = 10;
    std::string line;
    for (size_t at = 0; at + digits_ <= std::max(digits_, columns * cell_width_); at += pitch) {
      line += fmt::format("{:<{}}", at / cell_width_ * pooling_.keys, pitch);
    }
    return line;
  }

  std::string cell_text(float weight, size_t shade) const {
    if (shows_numbers()) return fmt::format("{:>{}.3f}", weight, cell_width_);
    return std::string(cell_width_, colour_ ? ' ' : shades[shade].plain);
  }

  void add_row(const Grid& grid, size_t row) {
    const size_t query = map_.queries.begin + row * pooling_.queries;
    std::string line = fmt::format("{:>{}} {} ", query, digits_,
                                   align_right(row_label(map_, query, token_width_), label_width_));
    std::optional<size_t> painted;
    for (size_t column = 0; column < grid.columns; ++column) {
      const float weight = grid.at(row, column);
      const auto shade = std::isnan(weight) ? std::nullopt : std::optional(shade_of(weight));
      if (colour_ && shade != painted) line += shade ? paint(*shade) : reset;
      painted = shade;
      line += shade ? cell_text(weight, *shade) : std::string(cell_width_, ' ');
    }
    if (colour_ && painted) line += reset;
    add_line(line);
  }

  // The keys of a few rows have no row of their own to name them.
  void add_heaviest(size_t layer, size_t matrix, size_t query) {
    std::vector<float> row(map_.keys());
    map_.compute(layer, matrix, {query, query + 1}, {row.data(), 1, row.size()});
    const Range visible = map_.layers[layer].visible(query);
    std::vector<std::pair<std::string, size_t>> items;
    if (map_.queries.size() > 1) items.emplace_back(fmt::format("{:>{}}:", query, digits_), digits_ + 1);
    TopKeys top;
    for (const KeyWeight key :
         top.find(row, visible, map_.top_keys ? std::min<size_t>(map_.top_keys, 4) : 4)) {
      const std::string item =
          fmt::format("{:.3f} {} ({}) ", key.weight, make_label(map_.key_tokens()[key.key], 10), key.key);
      items.emplace_back(item, display_width(item));
    }
    add_wrapped(items);
  }

  // Nor have a source's.
  void add_source() {
    std::vector<std::pair<std::string, size_t>> items{{"source:", 7}};
    for (size_t key = 0; key < map_.keys(); ++key) {
      const std::string item = fmt::format("{} ({})", make_label(map_.key_tokens()[key], 12), key);
      items.emplace_back(item, display_width(item));
    }
    add_wrapped(items);
  }

  void add_legend() {
    std::vector<std::pair<std::string, size_t>> items;
    for (size_t shade = 0; shade < shades.size() && !shows_numbers(); ++shade) {
      const std::string swatch =
          colour_ ? fmt::format("{} {}", paint(shade), reset) : std::string(1, shades[shade].plain);
      const std::string from = fmt::format(" {}+ ", shades[shade].from);
      items.emplace_back(swatch + from, 1 + from.size());
    }
    if (!items.empty()) add_wrapped(std::exchange(items, {}));
    std::vector<std::string> notes = reduction_notes(map_, pooling_);
    if (map_.kind == AttentionKind::decoder) notes.insert(notes.begin(), "blank is masked");
    notes.insert(notes.begin(), "rows read columns");
    for (const std::string& note : notes)
      items.emplace_back(note + (&note == &notes.back() ? "" : ";"), note.size() + 1);
    add_wrapped(items);
  }

  const AttentionMap& map_;
  bool colour_;
  size_t width_;
  size_t token_width_;  // the most that a token takes in a row's label
  size_t digits_;       // of the last position
  size_t label_width_ = 1;
  size_t cell_width_ = 1;
  Pooling pooling_;
  std::string text_;
};

}  // namespace

std::string draw_attention(const AttentionMap& map, size_t width, bool colour, size_t threads) {
  return Drawing(map, width, colour).draw(threads);
}

}  // namespace attn_run
