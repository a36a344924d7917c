#pragma once

#include <string>

#include "command.h"

namespace attn_run {

// The default command's help also lists the others.
std::string help_text(const Invocation& invocation);

}  // namespace attn_run
