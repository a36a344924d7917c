#pragma once

#include "attn_run/model/state_layers.h"

namespace attn_run {

// What so many pages take with all their parts: keys, values and states.
inline size_t bytes_of_pages(const Config& config, size_t pages) {
  return pages * (config.attention.page_bytes() + StateLayers::page_bytes(config));
}

}  // namespace attn_run
