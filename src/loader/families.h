#pragma once

#include "checkpoint.h"
#include "settings.h"

namespace attn_run {

struct Architecture {
  Config config;
  TensorNames names;
  bool tied = false;
};

// From config.json. An Error names a family or a setting that we do not implement.
Architecture read_architecture(const Settings& settings);

}  // namespace attn_run
