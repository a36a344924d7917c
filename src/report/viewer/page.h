#pragma once

#include <string_view>

namespace attn_run {

// index.html with its styles and scripts inside it. cmake/embed_page.cmake writes the definition.
extern const std::string_view viewer_page;

}  // namespace attn_run
