#pragma once

#include <span>
#include <string_view>

namespace attn_run {

struct Passage {
  std::string_view lead;  // a question that the text answers, its title, or a sentence that it bears on
  std::string_view text;
};

// Made up for this purpose, in many registers and some languages. Any stretch of a dozen is varied.
std::span<const Passage> passages();

}  // namespace attn_run
