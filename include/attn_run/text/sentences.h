#pragma once

#include <string_view>
#include <vector>

#include "attn_run/base/matrix.h"

namespace attn_run {

// The bytes of each sentence, list item or heading, in order and without the white space around it. Each has
// a letter or a digit. `text` is valid UTF-8, and its lines end with LF.
std::vector<Range> split_sentences(std::string_view text);

}  // namespace attn_run
