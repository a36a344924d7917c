#include "attn_run/inspect/sites.h"

#include <algorithm>
#include <array>
#include <optional>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/inspect/head_set.h"

namespace attn_run {
namespace {

enum class Columns { width, ffn, heads, kv_heads, state };

struct SiteName {
  std::string_view name;
  Site site;
  Columns columns = Columns::width;

  bool is_cross() const { return name.starts_with("cross_"); }
};

constexpr std::array<SiteName, 18> site_names{{{"resid", Site::resid},
                                               {"qkv_input", Site::qkv_input},
                                               {"q", Site::q, Columns::heads},
                                               {"k", Site::k, Columns::kv_heads},
                                               {"v", Site::v, Columns::kv_heads},
                                               {"z", Site::z, Columns::heads},
                                               {"state_output", Site::state_output, Columns::state},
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

const SiteName& find_site(std::string_view name, const Config& config, Stack stack) {
  const bool has_cross = config.is_encoder_decoder() && stack == Stack::decoder;
  std::vector<std::string_view> known;
  for (const SiteName& site : site_names) {
    if ((site.is_cross() && !has_cross) || (site.columns == Columns::state && !config.has_state())) continue;
    if (site.name == name) return site;
    known.push_back(site.name);
  }
  fail_usage("there is no site '{}'. The model has {}.", printable(name), fmt::join(known, ", "));
}

struct Layout {
  size_t parts;
  size_t size;
  size_t stride = padded(size);
};

// Nothing if the layer lacks the site.
std::optional<Layout> layout_of(Columns columns, const Config& config, size_t layer) {
  const AttentionShape& attention = config.attention;
  const Mixer mixer = attention.layers[layer].mixer;
  if (columns == Columns::width) return Layout{1, config.width};
  if (columns == Columns::ffn) return Layout{1, config.ffn_width};
  if ((columns == Columns::state) == (mixer == Mixer::attention)) return std::nullopt;
  if (mixer == Mixer::convolution) return Layout{1, config.width};
  if (mixer == Mixer::delta) return Layout{config.state.value_heads, config.state.value_size};
  return Layout{columns == Columns::heads ? attention.heads : attention.kv_heads, attention.head_size,
                attention.head_width()};
}

// The site in each layer of the stack that has it.
std::vector<Tap> all_taps(std::string_view name, const SiteName& site, const Config& config, Stack stack) {
  const bool of_source =
      stack != config.last_stack() || site.site == Site::cross_k || site.site == Site::cross_v;
  std::vector<Tap> taps;
  const Range layers = config.layers_of(stack);
  for (const size_t layer : layers.indices()) {
    const std::optional<Layout> layout = layout_of(site.columns, config, layer);
    if (!layout || (site.site == Site::head_input && layer + 1 != layers.end)) continue;
    taps.push_back({std::string(name), layer - layers.begin, site.site, layer, of_source, layout->parts,
                    layout->size, layout->stride});
  }
  if (site.site == Site::resid) {
    Tap& last = taps.emplace_back(Tap(taps.back()));
    last.site = Site::final_resid;
    ++last.number;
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
  const SiteName& site = find_site(name.substr(start), config, stack);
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

void Tap::gather(ConstRows values, std::span<float> plain) const {
  for (size_t i = 0; i < values.rows * parts; ++i)
    std::copy_n(&values[i / parts][i % parts * stride], size, &plain[i * size]);
}

void Tap::scatter(std::span<const float> plain, Rows values) const {
  for (size_t i = 0; i < values.rows * parts; ++i)
    std::copy_n(&plain[i * size], size, &values[i / parts][i % parts * stride]);
}

std::vector<Tap> parse_taps(std::string_view text, const Config& config, AttentionKind stack) {
  const Stack usual = stack == AttentionKind::encoder ? Stack::encoder : Stack::decoder;
  std::vector<Tap> taps;
  for (const std::string_view item : list_items(text)) {
    for (const Tap& tap : named_taps(item, config, usual)) {
      const auto is_same = [&](const Tap& old) { return old.name == tap.name && old.number == tap.number; };
      if (std::ranges::none_of(taps, is_same)) taps.push_back(tap);
    }
  }
  return taps;
}

}  // namespace attn_run
