#include "attn_run/inspect/pairs.h"

#include <spdlog/spdlog.h>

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

// An empty cell of a table is none.
bool is_given(const Json& row, std::string_view name) {
  const Json* value = find_field(row, name);
  return value != nullptr && *value != "";
}

// White space that is a token of its own before each ending, as before digits, belongs to the prompt.
void move_leading_space(const Tokenizer& tokenizer, Continuations& split) {
  const auto is_led_by_space = [&](const std::vector<TokenId>& ids) {
    return ids.size() > 1 && ids[0] == split.endings[0][0] && is_white_space(tokenizer, ids[0]);
  };
  while (std::ranges::all_of(split.endings, is_led_by_space)) {
    split.prompt.ids.push_back(split.endings[0][0]);
    for (std::vector<TokenId>& ids : split.endings) ids.erase(ids.begin());
  }
}

Question ask(const Model& model, const PromptSpec& prompt, const Json& row) {
  const std::array<std::string, 2> names{"answer", "wrong"};
  std::vector<std::string> texts{text_field(row, names[0])};
  if (is_given(row, names[1])) texts.push_back(text_field(row, names[1]));
  Continuations split = model.prompts.continue_with(prompt, texts);
  move_leading_space(model.tokenizer, split);
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::vector<TokenId>& ids = split.endings[i];
    if (ids.size() == 1) continue;
    fail("\"{}\" must be one token, but is {}: {}", names[i], ids.size(), show_tokens(model.tokenizer, ids));
  }
  Question question{std::move(split.prompt.ids), split.endings[0][0]};
  if (texts.size() > 1) question.wrong = split.endings[1][0];
  if (question.answer == question.wrong) {
    fail("\"answer\" and \"wrong\" are both {}, but must differ",
         show_tokens(model.tokenizer, split.endings[0]));
  }
  return question;
}

Question prompt_field(const Model& model, const Json& row, const std::string& name, std::optional<bool> bos) {
  Question question = ask(model, {.content = text_field(row, name), .raw = true, .bos = bos}, row);
  check_fits(model.config(), excerpt(name), question.ids.size());
  return question;
}

PatchPair parse_pair(const Model& model, const Json& row, std::optional<bool> bos) {
  const Question clean = prompt_field(model, row, "clean", bos);
  const Question corrupt = prompt_field(model, row, "corrupt", bos);
  if (clean.answer != corrupt.answer || clean.wrong != corrupt.wrong)
    fail(
        "the answers are other tokens after \"clean\" than after \"corrupt\". End both with the same "
        "spaces.");
  PatchPair pair{clean.ids, corrupt.ids, clean.answer.value_or(0), clean.wrong};
  if (pair.clean.size() != pair.corrupt.size()) {
    const auto shared =
        static_cast<size_t>(std::ranges::mismatch(pair.clean, pair.corrupt).in1 - pair.clean.begin());
    const size_t first = shared - std::min(shared, most_shown * 2 / 3);
    fail("\"clean\" has {} tokens and \"corrupt\" has {}, but they must have as many:\n{} and {}",
         pair.clean.size(), pair.corrupt.size(), show_tokens(model.tokenizer, pair.clean, first),
         show_tokens(model.tokenizer, pair.corrupt, first));
  }
  return pair;
}

void check_same_measure(std::optional<TokenId> first_wrong, std::optional<TokenId> wrong) {
  if (first_wrong.has_value() == wrong.has_value()) return;
  fail("this row has {} \"wrong\", unlike the first. Give one in every row, or in none.", wrong ? "a" : "no");
}

// Whether the answer would join the prompt's last word, though the model has it as a word of its own too:
// "Mary" and " Mary" are different tokens, and the first is seldom meant.
bool lacks_space(const Tokenizer& tokenizer, std::span<const TokenId> prompt, TokenId answer) {
  const auto is_letter = [](char byte) { return std::isalpha(static_cast<unsigned char>(byte)) != 0; };
  const std::string_view before = tokenizer.bytes(prompt.back());
  const std::string word(tokenizer.bytes(answer));
  return !before.empty() && is_letter(before.back()) && std::ranges::all_of(word, is_letter) &&
         tokenizer.encode(" " + word, {.add_special = false}).size() == 1;
}

// Of the newest row, if it is the first to deserve it.
template <class Item>
void warn_of_missing_space(const Tokenizer& tokenizer, const std::vector<Item>& items,
                           std::vector<TokenId> Item::*prompt) {
  const auto lacks = [&](const Item& item) {
    const std::optional<TokenId> answer = item.answer;
    return answer && lacks_space(tokenizer, item.*prompt, *answer);
  };
  if (!lacks(items.back()) || std::any_of(items.rbegin() + 1, items.rend(), lacks)) return;
  spdlog::warn(
      R"(the answer "{0}" would join the prompt's last word. The next word is " {0}", with a space.)",
      tokenizer.bytes(std::optional<TokenId>(items.back().answer).value_or(0)));
}

}  // namespace

void add_question(const Model& model, const PromptSpec& prompt, const Json& row,
                  std::vector<Question>& questions) {
  const bool has_answer = find_field(row, "answer") != nullptr || is_given(row, "wrong");
  Question question = has_answer ? ask(model, prompt, row) : Question{model.prompts.build(prompt).ids};
  check_fits(model.config(), "the prompt", question.ids.size());
  if (!questions.empty() && !(question.answer && questions.front().answer))
    fail("several prompts give a mean for their answers, so each needs an \"answer\"");
  questions.push_back(std::move(question));
  check_same_measure(questions.front().wrong, questions.back().wrong);
  warn_of_missing_space(model.tokenizer, questions, &Question::ids);
}

void add_pair(const Model& model, const Json& row, std::optional<bool> bos, std::vector<PatchPair>& pairs) {
  pairs.push_back(parse_pair(model, row, bos));
  check_same_measure(pairs.front().wrong, pairs.back().wrong);
  warn_of_missing_space(model.tokenizer, pairs, &PatchPair::clean);
}

}  // namespace attn_run
