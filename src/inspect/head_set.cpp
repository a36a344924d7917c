#include "attn_run/inspect/head_set.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

void add_heads(std::string_view item, const Config& config, HeadSet& set) {
  const size_t dot = item.find('.');
  const auto layers = parse_range(item.substr(0, dot), config.layers());
  const auto heads = dot == std::string_view::npos
                         ? std::nullopt
                         : parse_range(item.substr(dot + 1), config.attention.heads);
  if (!layers || !heads)
    fail_usage("'{}' is not LAYER.HEAD; write heads like 5.1,6.9 or 7.* or *.0 or 0-3.2-5", printable(item));
  if (layers->end > config.layers() || heads->end > config.attention.heads) {
    fail_usage("there is no head {}: the model has layers 0 to {} and heads 0 to {}", item,
               config.layers() - 1, config.attention.heads - 1);
  }
  for (const size_t layer : layers->indices()) {
    for (const size_t head : heads->indices()) {
      const auto place = std::ranges::lower_bound(set[layer], head);
      if (place == set[layer].end() || *place != head) set[layer].insert(place, head);
    }
  }
}

}  // namespace

std::optional<Range> parse_range(std::string_view text, size_t count) {
  if (text == "*") return Range{0, count};
  const size_t dash = text.find('-');
  const auto first = as_number<uint32_t>(text.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : as_number<uint32_t>(text.substr(dash + 1));
  return first && last && *first <= *last ? std::optional(Range{*first, size_t{*last} + 1}) : std::nullopt;
}

HeadSet parse_head_set(std::string_view text, const Config& config) {
  constexpr std::string_view separators = ", ";
  HeadSet set(config.layers());
  size_t at = text.find_first_not_of(separators);
  do {
    const size_t end = text.find_first_of(separators, at);
    add_heads(text.substr(std::min(at, text.size()), end - at), config, set);
    at = text.find_first_not_of(separators, end);
  } while (at != std::string_view::npos);
  return set;
}

std::string format_head_set(const HeadSet& set) {
  std::string text;
  for (size_t layer = 0; layer < set.size(); ++layer) {
    for (const size_t head : set[layer]) text += fmt::format("{}{}.{}", text.empty() ? "" : ",", layer, head);
  }
  return text;
}

}  // namespace attn_run
