#include "attn_run/inspect/head_set.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

void add_heads(std::string_view item, const Config& config, Range stack, HeadSet& set) {
  const size_t dot = item.find('.');
  const auto layers = parse_range(item.substr(0, dot), stack.size());
  const auto heads = dot == std::string_view::npos
                         ? std::nullopt
                         : parse_range(item.substr(dot + 1), config.attention.heads);
  if (!layers || !heads)
    fail_usage("'{}' is not LAYER.HEAD; write heads like 5.1,6.9 or 7.* or *.0 or 0-3.2-5", printable(item));
  if (layers->end > stack.size() || heads->end > config.attention.heads) {
    fail_usage("there is no head {}: the {} has layers 0 to {} and heads 0 to {}", item,
               !config.is_encoder_decoder() ? "model"
               : stack.begin == 0           ? "encoder"
                                            : "decoder",
               stack.size() - 1, config.attention.heads - 1);
  }
  std::vector<size_t> attending;
  for (size_t layer = 0; layer < stack.size(); ++layer) {
    if (config.attention.attends(stack.begin + layer)) attending.push_back(layer);
  }
  if (std::ranges::none_of(attending, [&](size_t layer) { return layers->contains(layer); }))
    fail_usage("there is no head {}: the layers with attention are {}", item, fmt::join(attending, ", "));
  for (const size_t layer : attending) {
    if (!layers->contains(layer)) continue;
    std::vector<size_t>& chosen = set[stack.begin + layer];
    for (const size_t head : heads->indices()) {
      const auto place = std::ranges::lower_bound(chosen, head);
      if (place == chosen.end() || *place != head) chosen.insert(place, head);
    }
  }
}

}  // namespace

std::vector<std::string_view> list_items(std::string_view text) {
  constexpr std::string_view separators = ", ";
  std::vector<std::string_view> items;
  size_t at = text.find_first_not_of(separators);
  do {
    const size_t end = text.find_first_of(separators, at);
    items.push_back(text.substr(std::min(at, text.size()), end - at));
    at = text.find_first_not_of(separators, end);
  } while (at != std::string_view::npos);
  return items;
}

std::optional<Range> parse_range(std::string_view text, size_t count) {
  if (text == "*") return Range{0, count};
  const size_t dash = text.find('-');
  const auto first = as_number<uint32_t>(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : as_number<uint32_t>(text.substr(dash + 1));
  return first && last && *first <= *last ? std::optional(Range{*first, size_t{*last} + 1}) : std::nullopt;
}

HeadSet parse_head_set(std::string_view text, const Config& config, std::optional<AttentionKind> kind) {
  const Range stack = layers_of(config, choose_kind(config, kind));
  HeadSet set(config.layers());
  for (const std::string_view item : list_items(text)) add_heads(item, config, stack, set);
  return set;
}

std::string format_head_set(const HeadSet& set, size_t first_layer) {
  std::string text;
  for (size_t layer = first_layer; layer < set.size(); ++layer) {
    for (const size_t head : set[layer])
      text += fmt::format("{}{}.{}", text.empty() ? "" : ",", layer - first_layer, head);
  }
  return text;
}

}  // namespace attn_run
