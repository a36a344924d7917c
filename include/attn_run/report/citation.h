// What `cite` shows, of a citation that is done.
#pragma once

#include <string>

#include "attn_run/inspect/citation.h"

namespace attn_run {

// The answer and its `top` sources, safe for a terminal, with the sentences wrapped to `width` columns.
std::string citation_table(const Citation& citation, size_t top, size_t width);

// A page without scripts: the answer, its `top` sources, and the document shaded by each sentence's effect.
// `subject` says what was run, such as the model's name.
std::string citation_page(const Citation& citation, size_t top, const std::string& subject);

}  // namespace attn_run
