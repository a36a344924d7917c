#include "attn_run/inspect/pairs.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/plan.h"

namespace attn_run {
namespace {

constexpr size_t most_shown = 24;

// "|When| John| and|", from token `first` on.
std::string show_tokens(const Tokenizer& tokenizer, std::span<const TokenId> ids, size_t first = 0) {
  const size_t end = std::min(ids.size(), first + most_shown);
  std::string shown = first > 0 ? "...|" : "|";
  for (const TokenId id : ids.subspan(first, end - first)) shown += printable(tokenizer.bytes(id)) + "|";
  return end < ids.size() ? shown + "..." : shown;
}

std::string text_field(const Json& row, const std::string& name) {
  if (const Json* number = find_field(row, name); number != nullptr && number->is_number_integer())
    return number->dump();
  std::string text = JsonObject(row).need<std::string>(name);
  if (text.empty()) fail("\"{}\" is empty", name);
  return text;
}

// A prompt, with the one token of "answer" and that of "wrong".
Continuations prompt_field(const Model& model, const Json& row, const std::string& name,
                           std::optional<bool> bos) {
  const std::array<std::string, 2> names{"answer", "wrong"};
  const PromptSpec spec{.content = text_field(row, name), .raw = true, .bos = bos};
  Continuations split =
      model.prompts.continue_with(spec, std::array{text_field(row, names[0]), text_field(row, names[1])});
  // White space that is a token of its own before both, as before digits, cannot tell them apart.
  std::vector<TokenId>& answer = split.endings[0];
  std::vector<TokenId>& wrong = split.endings[1];
  while (answer.size() > 1 && wrong.size() > 1 && answer[0] == wrong[0] &&
         is_white_space(model.tokenizer, answer[0])) {
    split.prompt.ids.push_back(answer[0]);
    for (std::vector<TokenId>& ids : split.endings) ids.erase(ids.begin());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<TokenId>& ids = split.endings[i];
    if (ids.size() == 1) continue;
    fail("\"{}\" must be one token, but is {}: {}", names[i], ids.size(), show_tokens(model.tokenizer, ids));
  }
  check_fits(model.config(), excerpt(name), split.prompt.ids.size());
  return split;
}

}  // namespace

PatchPair parse_pair(const Model& model, const Json& row, std::optional<bool> bos) {
  const Continuations clean = prompt_field(model, row, "clean", bos);
  const Continuations corrupt = prompt_field(model, row, "corrupt", bos);
  if (clean.endings != corrupt.endings)
    fail(
        "the answers are other tokens after \"clean\" than after \"corrupt\". End both with the same "
        "spaces.");
  PatchPair pair{clean.prompt.ids, corrupt.prompt.ids, clean.endings[0][0], clean.endings[1][0]};
  if (pair.clean.size() != pair.corrupt.size()) {
    const auto shared =
        static_cast<size_t>(std::ranges::mismatch(pair.clean, pair.corrupt).in1 - pair.clean.begin());
    const size_t first = shared - std::min(shared, most_shown * 2 / 3);
    fail("\"clean\" has {} tokens and \"corrupt\" has {}, but they must have as many:\n{} and {}",
         pair.clean.size(), pair.corrupt.size(), show_tokens(model.tokenizer, pair.clean, first),
         show_tokens(model.tokenizer, pair.corrupt, first));
  }
  if (pair.answer == pair.wrong) {
    fail("\"answer\" and \"wrong\" are both {}, but must differ",
         show_tokens(model.tokenizer, {&pair.answer, 1}));
  }
  return pair;
}

bool answer_lacks_space(const Tokenizer& tokenizer, const PatchPair& pair) {
  const auto is_letter = [](char byte) { return std::isalpha(static_cast<unsigned char>(byte)) != 0; };
  const std::string_view before = tokenizer.bytes(pair.clean.back());
  const std::string answer(tokenizer.bytes(pair.answer));
  return !before.empty() && is_letter(before.back()) && std::ranges::all_of(answer, is_letter) &&
         tokenizer.encode(" " + answer, {.add_special = false}).size() == 1;
}

}  // namespace attn_run
