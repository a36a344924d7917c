// A model knows "is Paris" as the tokens "is" and " Paris". Given "is" and " ", it takes "Paris" for a rare
// thing: 12 nats rarer, in GPT-2. So a prompt and its continuation are tokenized as one text, and white space
// at the boundary goes to the side where that puts it.
#include "boundary.h"

#include <algorithm>

namespace attn_run {

bool is_white_space(const Tokenizer& tokenizer, TokenId id) {
  return tokenizer.bytes(id).find_first_not_of(" \t\r\n") == std::string_view::npos;
}

Continuations split_at_boundary(const Tokenizer& tokenizer, const EncodePrompt& encode, std::string_view text,
                                std::span<const std::string> endings, bool allow_special) {
  std::string_view stem = text.substr(0, text.find_last_not_of(' ') + 1);
  std::vector<TokenId> start = encode(stem);
  // The first token is never scored, so the prompt must keep one.
  if (start.empty()) start = encode(stem = text);

  Continuations result;
  auto boundary = start.end();
  for (const std::string& ending : endings) {
    std::vector<TokenId>& whole = result.endings.emplace_back(encode(std::string(text) + ending));
    const auto differs = std::ranges::mismatch(start, whole).in1;
    const auto is_blank = [&](TokenId id) { return is_white_space(tokenizer, id); };
    if (differs != start.begin() && std::all_of(differs, start.end(), is_blank)) {
      boundary = std::min(boundary, differs);
      continue;
    }
    // A token would span the boundary, inside a word. The prompt keeps its own tokens.
    const std::vector<TokenId> rest =
        tokenizer.encode_continuation(std::string(text.substr(stem.size())) + ending, allow_special);
    whole = start;
    whole.insert(whole.end(), rest.begin(), rest.end());
  }
  for (std::vector<TokenId>& whole : result.endings)
    whole.erase(whole.begin(), whole.begin() + (boundary - start.begin()));
  result.prompt.ids.assign(start.begin(), boundary);
  return result;
}

}  // namespace attn_run
