// Activation patching: how much of the clean answer returns if one activation of the corrupt run is clean?
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/inspect/head_set.h"
#include "attn_run/inspect/pairs.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

// A head is patched by giving it the z that follows from a mix of clean and corrupt q, k and v. Heads that
// share its keys and values are thus left alone.
struct PatchSite {
  std::string_view name;
  Site written;
  bool clean_q = false;
  bool clean_k = false;
  bool clean_v = false;

  bool by_head() const { return written == Site::z; }
  // Whether a position is that of a key, which later queries read, and not that of a query.
  bool is_at_keys() const { return by_head() && !clean_q; }
};

inline constexpr std::array<PatchSite, 8> patch_sites{{{"q", Site::z, true, false, false},
                                                       {"k", Site::z, false, true, false},
                                                       {"v", Site::z, false, false, true},
                                                       {"pattern", Site::z, true, true, false},
                                                       {"z", Site::z, true, true, true},
                                                       {"resid", Site::resid},
                                                       {"attn", Site::attn},
                                                       {"mlp", Site::mlp}}};

// A usage error, which lists them, unless a site has this name.
PatchSite find_patch_site(std::string_view name);

// The cells of a sweep.
struct PatchGrid {
  PatchSite site;
  // The rest are for a head's site.
  bool each_position = false;  // else a head is patched at all positions at once
  HeadSet heads = {};          // all, if it is empty

  bool by_position() const { return each_position || !site.by_head(); }
  bool has(size_t layer, size_t head) const {
    return heads.empty() || std::ranges::binary_search(heads[layer], head);
  }
};

struct PatchEffects {
  PatchGrid grid;
  size_t pairs = 0;
  // The measure is logit(answer) - logit(wrong) or, with no wrong answer, the answer's log-probability.
  bool has_wrong = true;
  // Its means.
  double clean = 0;
  double corrupt = 0;

  size_t heads = 1;      // if the sweep is by head
  size_t positions = 1;  // if it is by position
  // [layer][heads * positions]: (patched - corrupt) / (clean - corrupt), and 0 for a head outside the grid. A
  // pair is left as it is at a position past its end.
  std::vector<std::vector<double>> effect = {};

  std::string_view measure_name() const { return has_wrong ? "logit difference" : "log-probability"; }
  double at(size_t layer, size_t head, size_t position) const {
    return effect[layer][head * positions + position];
  }
};

// A usage error, which names the cause, unless the model is a decoder that predicts tokens.
void check_patchable(const Config& config);

// There is at least one pair, and all have the same measure. `hook`, if it is not null, takes part in every
// run. An Error if the two means are equal.
PatchEffects sweep_patches(const Weights& weights, std::span<const PatchPair> pairs, PatchGrid grid,
                           const Compute& compute, Hook* hook = nullptr,
                           const Progress& progress = no_progress);

}  // namespace attn_run
