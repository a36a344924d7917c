#pragma once

#include "attn_run/base/json_object.h"
#include "attn_run/model/config.h"

namespace attn_run {

// base^(-2i / channels) for each pair of channels, rounded as transformers rounds them.
Frequencies plain_frequencies(double base, size_t channels);

// The same under a `rope_parameters` or `rope_scaling` object, whose own rope_theta beats `base`.
// `context` is the config's, and grows if the scaling stretches it.
Frequencies rope_frequencies(const std::optional<JsonObject>& rope, double base, size_t channels,
                             size_t& context);

}  // namespace attn_run
