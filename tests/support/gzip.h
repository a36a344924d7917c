#pragma once

#include <string>
#include <string_view>

#include "program.h"

namespace attn_run::test {

// As the gzip program packs it.
inline std::string gzipped(std::string_view text) { return Process({"gzip", "-n"}, text).wait().text(); }

}  // namespace attn_run::test
