#pragma once

#include <array>

#include "attn_run/base/json_object.h"
#include "checkpoint.h"

namespace attn_run {

// A kind of model that has an encoder. The names of its tensors depend on its config: on its head, above all.
struct EncoderFamily {
  std::string_view model_type;
  Architecture (*read)(const JsonObject& settings);
};

extern const std::array<EncoderFamily, 8> encoder_families;

}  // namespace attn_run
