#include "label.h"

#include <spdlog/fmt/fmt.h>
#include <utf8proc.h>

#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

struct Character {
  size_t bytes;
  size_t width;
  bool right_to_left;
};

Character first_character(std::string_view text) {
  int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                      static_cast<utf8proc_ssize_t>(text.size()), &code);
  const auto direction = utf8proc_get_property(code)->bidi_class;
  return {static_cast<size_t>(bytes), static_cast<size_t>(utf8proc_charwidth(code)),
          direction == UTF8PROC_BIDI_CLASS_R || direction == UTF8PROC_BIDI_CLASS_AL};
}

}  // namespace

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Character character = first_character(text);
    width += character.width;
    text.remove_prefix(character.bytes);
  }
  return width;
}

std::string align_right(const std::string& text, size_t width) {
  return std::string(width - std::min(width, display_width(text)), ' ') + text;
}

std::string make_label(std::string_view text, size_t width) {
  std::string whole = printable(text);
  if (whole.find_first_not_of(' ') == std::string::npos) {
    whole.clear();
    for (size_t i = 0; i < text.size(); ++i) whole += "␣";
  } else if (whole.starts_with(' ')) {
    whole.erase(0, 1);
  }
  const bool cut = display_width(whole) > width;
  size_t room = cut ? width - 1 : width;
  size_t end = 0;
  bool right_to_left = false;
  while (end < whole.size()) {
    const Character character = first_character(std::string_view(whole).substr(end));
    if (character.width > room) break;
    room -= character.width;
    end += character.bytes;
    right_to_left |= character.right_to_left;
  }
  // Without a left-to-right mark, such a label would reverse the numbers that follow it.
  return whole.substr(0, end) + (cut ? "…" : "") + (right_to_left ? "\u200E" : "");
}

std::string row_label(const AttentionMap& map, size_t position, size_t width) {
  std::string own = make_label(map.tokens[position], width);
  if (!map.names_choices || !map.chose_next(position)) return own;
  return fmt::format("{} → {}", own, make_label(map.tokens[position + 1], width));
}

std::string_view attention_title(const AttentionMap& map) {
  if (!map.has_encoder) return "Attention";
  if (map.kind == AttentionKind::cross) return "Cross-attention";
  return map.kind == AttentionKind::encoder ? "Encoder attention" : "Decoder attention";
}

std::string matrix_title(const AttentionMap& map, size_t layer, size_t matrix) {
  const AttentionMap::Layer& chosen = map.layers[layer];
  const std::string place = map.has_encoder ? fmt::format("{}, layer {}", attention_title(map), chosen.number)
                                            : fmt::format("Layer {}", chosen.number);
  if (!map.merge) return fmt::format("{}, head {}", place, chosen.heads[matrix]);
  return fmt::format("{}, {} of {} head{}", place, merge_name(*map.merge), chosen.heads.size(),
                     chosen.heads.size() == 1 ? "" : "s");
}

}  // namespace attn_run
