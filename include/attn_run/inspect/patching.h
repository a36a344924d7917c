// Activation patching: how much of the clean answer returns if one activation of the corrupt run is clean?
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/inspect/pairs.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

// A head is patched at all positions, by giving it the z that follows from a mix of clean and corrupt q, k
// and v. Heads that share its keys and values are thus left alone.
struct PatchSite {
  std::string_view name;
  Site written;
  bool clean_q = false;
  bool clean_k = false;
  bool clean_v = false;

  bool by_head() const { return written == Site::z; }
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

struct PatchEffects {
  PatchSite site;
  size_t pairs = 0;
  // Means of logit(answer) - logit(wrong).
  double clean = 0;
  double corrupt = 0;
  // [layer][head or position]: (patched - corrupt) / (clean - corrupt). A pair is left as it is at a position
  // past its end.
  std::vector<std::vector<double>> effect;
};

// There is at least one pair. `hook`, if it is not null, takes part in every run. An Error if the two means
// are equal.
PatchEffects sweep_patches(const Weights& weights, std::span<const PatchPair> pairs, const PatchSite& site,
                           const Compute& compute, Hook* hook = nullptr,
                           const Progress& progress = no_progress);

}  // namespace attn_run
