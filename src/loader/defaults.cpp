#include "defaults.h"

#include <algorithm>

#include "attn_run/base/error.h"

namespace attn_run {

void settle_defaults(GenerationDefaults& defaults, const Tokenizer& tokenizer, const PromptFormat& format,
                     size_t vocabulary) {
  const auto check = [](std::string_view name, double value, double least, double most) {
    if (!(value >= least && value <= most))
      fail("the model's default {} is {}, but must be from {} to {}", name, value, least, most);
  };
  check("temperature", defaults.temperature, 0, 1000);
  check("top_p", defaults.top_p, 0, 1);
  check("min_p", defaults.min_p, 0, 1);
  check("repetition_penalty", defaults.repetition_penalty, 0.001, 1000);

  std::vector<TokenId>& ends = defaults.end_tokens;
  const auto eos = format.special_tokens.find("eos_token");
  if (eos != format.special_tokens.end() && (ends.empty() || !format.chat_template.empty())) {
    const std::optional<TokenId> id = tokenizer.find(eos->second);
    if (id && std::ranges::count(ends, *id) == 0) ends.push_back(*id);
  }
  std::erase_if(ends, [&](TokenId id) { return id >= vocabulary; });
}

}  // namespace attn_run
