// What `lens` shows: tables to read, a line of JSON, or a figure.
#pragma once

#include <string>

#include "attn_run/inspect/lens.h"

namespace attn_run {

std::string lens_table(const Lens& lens, const Tokenizer& tokenizer);
std::string lens_json(const Lens& lens, const Tokenizer& tokenizer);
// `subject` says what was run, such as the model's name.
std::string lens_svg(const Lens& lens, const Tokenizer& tokenizer, const std::string& subject);

}  // namespace attn_run
