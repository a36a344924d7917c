#include "attn_run/inspect/pairs.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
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
  const auto field = row.find(name);
  if (field == row.end()) fail("\"{}\" is missing; a row needs clean, corrupt, answer and wrong", name);
  if (field->is_number_integer()) return field->dump();
  if (!field->is_string()) fail("\"{}\" is {}, but must be text", name, excerpt(*field));
  if (field->get_ref<const std::string&>().empty()) fail("\"{}\" is empty", name);
  return *field;
}

std::vector<TokenId> prompt_field(const Model& model, const Json& row, const std::string& name,
                                  std::optional<bool> bos) {
  std::vector<TokenId> ids =
      model.prompts.build({.content = text_field(row, name), .raw = true, .bos = bos}).ids;
  check_fits(model.config(), excerpt(name), ids.size());
  return ids;
}

TokenId token_field(const Model& model, const Json& row, const std::string& name) {
  const auto encode = [&](const std::string& text) {
    return model.tokenizer.encode(text, {.add_special = false});
  };
  const std::string text = text_field(row, name);
  std::vector<TokenId> ids = encode(text);
  if (ids.size() > 1) {
    // Some tokenizers put a space of their own before a text, which they would not after the prompt.
    const std::string prompt = text_field(row, "clean");
    const std::vector<TokenId> before = encode(prompt);
    const std::vector<TokenId> whole = encode(prompt + text);
    if (whole.size() == before.size() + 1 && std::equal(before.begin(), before.end(), whole.begin()))
      ids = {whole.back()};
  }
  if (ids.size() != 1) {
    fail("\"{}\" must be one token, but is {}: {}", name, ids.size(), show_tokens(model.tokenizer, ids));
  }
  if (ids[0] >= model.config().vocabulary) fail("\"{}\" is a token that the model cannot write", name);
  return ids[0];
}

}  // namespace

PatchPair parse_pair(const Model& model, const Json& row, std::optional<bool> bos) {
  PatchPair pair{prompt_field(model, row, "clean", bos), prompt_field(model, row, "corrupt", bos),
                 token_field(model, row, "answer"), token_field(model, row, "wrong")};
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
