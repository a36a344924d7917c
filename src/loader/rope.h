#pragma once

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"

namespace attn_run {

// base^(-2i / channels) for each pair of channels, rounded as transformers rounds them.
Frequencies plain_frequencies(double base, size_t channels);

// How a config encodes positions.
struct Rope {
  std::optional<JsonObject> scaling;                      // a `rope_parameters` or `rope_scaling` object
  double base = 0;                                        // unless `scaling` has a rope_theta
  std::optional<size_t> original_context = std::nullopt;  // beats the one in `scaling`
};

// `context` is the config's, and grows if the scaling stretches it.
Frequencies rope_frequencies(const Rope& given, size_t channels, size_t& context);

}  // namespace attn_run
