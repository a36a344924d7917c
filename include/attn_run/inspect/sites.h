// Hook sites as users name them: "resid", "z.9", "mlp.0-3", "encoder.q".
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/inspect/attention_kind.h"
#include "attn_run/model/hook.h"

namespace attn_run {

// One site of one layer.
struct Tap {
  std::string name;   // of the site, as it was given
  size_t number = 0;  // of the layer, from its stack's first. `resid` also has one past the last
  Site site = Site::resid;
  size_t layer = 0;        // as a hook counts
  bool of_source = false;  // its rows are those of an encoder-decoder's source

  // A hook's row has `parts` heads, or is one part. Each has `size` values, and is padded to `stride`.
  size_t parts = 1;
  size_t size = 0;
  size_t stride = 0;

  size_t columns() const { return parts * size; }
  bool is_at(Site at, size_t at_layer) const { return site == at && layer == at_layer; }

  // Between a hook's rows and `plain`, [rows, columns()], which has no padding.
  void gather(ConstRows values, std::span<float> plain) const;
  void scatter(std::span<const float> plain, Rows values) const;
};

// From a list of SITE or SITE.LAYERS, each once. They are in `stack` unless they start with another's name. A
// usage error names a site or layer that the model lacks.
std::vector<Tap> parse_taps(std::string_view text, const Config& config, AttentionKind stack);

}  // namespace attn_run
