#include "attn_run/inspect/sites.h"

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/inspect/head_set.h"

namespace attn_run {
namespace {

enum class Columns { width, ffn, heads, kv_heads };

struct SiteName {
  std::string_view name;
  Site site;
  Columns columns = Columns::width;

  bool is_cross() const { return name.starts_with("cross_"); }
};

constexpr std::array<SiteName, 17> site_names{{{"resid", Site::resid},
                                               {"qkv_input", Site::qkv_input},
                                               {"q", Site::q, Columns::heads},
                                               {"k", Site::k, Columns::kv_heads},
                                               {"v", Site::v, Columns::kv_heads},
                                               {"z", Site::z, Columns::heads},
                                               {"attn", Site::attn},
                                               {"cross_input", Site::cross_input},
                                               {"cross_q", Site::cross_q, Columns::heads},
                                               {"cross_k", Site::cross_k, Columns::kv_heads},
                                               {"cross_v", Site::cross_v, Columns::kv_heads},
                                               {"cross_z", Site::cross_z, Columns::heads},
                                               {"cross_attn", Site::cross_attn},
                                               {"up_input", Site::up_input},
                                               {"down_input", Site::down_input, Columns::ffn},
                                               {"mlp", Site::mlp},
                                               {"head_input", Site::head_input}}};

const SiteName& find_site(std::string_view name, bool has_cross) {
  std::vector<std::string_view> known;
  for (const SiteName& site : site_names) {
    if (site.is_cross() && !has_cross) continue;
    if (site.name == name) return site;
    known.push_back(site.name);
  }
  fail_usage("there is no site '{}'. The model has {}.", printable(name), fmt::join(known, ", "));
}

// The site in each layer of the stack that has it.
std::vector<Tap> all_taps(std::string_view name, const SiteName& site, const Config& config, Stack stack) {
  const AttentionShape& attention = config.attention;
  const bool by_head = site.columns == Columns::heads || site.columns == Columns::kv_heads;
  Tap tap{.name = std::string(name), .site = site.site};
  tap.of_source = stack != config.last_stack() || site.site == Site::cross_k || site.site == Site::cross_v;
  tap.size = by_head ? attention.head_size : site.columns == Columns::ffn ? config.ffn_width : config.width;
  tap.stride = by_head ? attention.head_width() : padded(tap.size);
  if (by_head) tap.parts = site.columns == Columns::heads ? attention.heads : attention.kv_heads;

  std::vector<Tap> taps;
  const Range layers = config.layers_of(stack);
  for (const size_t layer : layers.indices()) {
    tap.layer = layer;
    tap.number = layer - layers.begin;
    const bool is_there =
        site.site == Site::head_input ? layer + 1 == layers.end : !by_head || has_heads(config, layer);
    if (is_there) taps.push_back(tap);
  }
  if (site.site == Site::resid) {
    tap.site = Site::final_resid;
    ++tap.number;
    taps.push_back(tap);
  }
  return taps;
}

std::vector<Tap> named_taps(std::string_view item, const Config& config, Stack stack) {
  size_t start = 0;
  for (const auto& [prefix, named] : {std::pair{"encoder.", Stack::encoder}, {"decoder.", Stack::decoder}}) {
    if (!item.starts_with(prefix)) continue;
    start = item.find('.') + 1;
    stack = named;
    if (!config.has(stack)) fail_usage("the model has no {}", item.substr(0, start - 1));
  }
  const size_t dot = item.find('.', start);
  const std::string_view name = item.substr(0, dot);
  const SiteName& site =
      find_site(name.substr(start), config.is_encoder_decoder() && stack == Stack::decoder);
  std::vector<Tap> taps = all_taps(name, site, config, stack);
  if (dot == std::string_view::npos) return taps;

  std::vector<size_t> numbers;
  for (const Tap& tap : taps) numbers.push_back(tap.number);
  const size_t count = numbers.empty() ? 0 : numbers.back() + 1;
  const std::optional<Range> wanted = parse_range(item.substr(dot + 1), count);
  if (!wanted)
    fail_usage("'{}' is not SITE or SITE.LAYER; write sites like resid,z.9,mlp.0-3", printable(item));
  std::erase_if(taps, [&](const Tap& tap) { return !wanted->contains(tap.number); });
  if (!taps.empty() && wanted->end <= count) return taps;
  fail_usage("there is no {}: the layers with that site are {}", item,
             count > 1 && numbers.size() == count ? fmt::format("0 to {}", count - 1)
                                                  : fmt::format("{}", fmt::join(numbers, ", ")));
}

}  // namespace

bool has_heads(const Config& config, size_t layer) { return layer < config.layers(); }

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

void Tap::gather(ConstRows values, std::span<float> plain) const {
  for (size_t i = 0; i < values.rows * parts; ++i)
    std::copy_n(&values[i / parts][i % parts * stride], size, &plain[i * size]);
}

void Tap::scatter(std::span<const float> plain, Rows values) const {
  for (size_t i = 0; i < values.rows * parts; ++i)
    std::copy_n(&plain[i * size], size, &values[i / parts][i % parts * stride]);
}

std::vector<Tap> parse_taps(std::string_view text, const Config& config, Stack stack) {
  std::vector<Tap> taps;
  for (const std::string_view item : list_items(text)) {
    for (const Tap& tap : named_taps(item, config, stack)) {
      const auto is_same = [&](const Tap& old) { return old.name == tap.name && old.number == tap.number; };
      if (std::ranges::none_of(taps, is_same)) taps.push_back(tap);
    }
  }
  return taps;
}

}  // namespace attn_run
