// The "model" entry of m.bin's metadata: all that decides results, but for the tensors.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "attn_run/model/model.h"

namespace attn_run {

struct Description {
  Config config;
  GenerationDefaults defaults;
  PromptFormat format;
  std::string precision;
  std::map<std::string, std::string> formats = {};  // Tensor::format, of the tensors that have one
  std::string pipeline = {};
};

std::string write_description(Description description);

// A field or a value that this version does not know is an Error: passing over it would run another model.
Description read_description(std::string_view text);

}  // namespace attn_run
