#include "attn_run/prompt/prompt.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "boundary.h"
#include "chat.h"

namespace attn_run {

std::chrono::year_month_day parse_date(std::string_view text) {
  const auto number = [&](size_t begin, size_t count) {
    unsigned value = 0;
    const char* end = text.data() + begin + count;
    return std::from_chars(text.data() + begin, end, value).ptr == end ? value : 0;
  };
  if (text.size() == 10 && text[4] == '-' && text[7] == '-' && number(0, 4) > 0) {
    const auto date = std::chrono::year(static_cast<int>(number(0, 4))) / std::chrono::month(number(5, 2)) /
                      std::chrono::day(number(8, 2));
    if (date.ok()) return date;
  }
  fail_usage("the date is '{}', but must be a real day written YYYY-MM-DD, such as 2025-01-31.",
             printable(text));
}

class PromptBuilder::State {
 public:
  State(Tokenizer tokenizer, PromptFormat format, size_t vocabulary)
      : tokenizer_(std::move(tokenizer)), format_(std::move(format)), vocabulary_(vocabulary) {
    const auto named = format_.special_tokens.find("bos_token");
    if (named != format_.special_tokens.end()) bos_ = tokenizer_.find(named->second);
    if (!bos_ && !tokenizer_.prefix().empty()) bos_ = tokenizer_.prefix().front();
  }

  Prompt build(const PromptSpec& spec) const { return build(spec, text_of(spec)); }

  Continuations continue_with(const PromptSpec& spec, std::span<const std::string> endings) const {
    const std::optional<PromptText> text = text_of(spec);
    const bool stands_apart = !text || (text->opens_turn && !text->text.ends_with(' '));
    Continuations result = format_.has_encoder ? encode_targets(build(spec, text), endings)
                           : stands_apart      ? encode_apart(build(spec, text), endings, spec.allow_special)
                                               : encode_together(spec, *text, endings);
    check_ids(result.prompt.ids);
    for (size_t i = 0; i < endings.size(); ++i) {
      const std::vector<TokenId>& ids = result.endings[i];
      if (endings[i].empty() || ids.empty() || std::ranges::max(ids) >= vocabulary_)
        fail("the model has no tokens for the continuation {}", excerpt(endings[i]));
    }
    return result;
  }

  const PromptFormat& format() const { return format_; }
  std::optional<TokenId> bos() const { return bos_; }

 private:
  bool uses_template(const PromptSpec& spec) const { return !spec.raw && !format_.chat_template.empty(); }

  // What `spec` has that only a chat template can place, as the start of a sentence. Empty if nothing.
  static std::string_view chat_part(const PromptSpec& spec) {
    if (std::holds_alternative<Messages>(spec.content)) return "messages need";
    if (spec.system) return "system text needs";
    if (spec.tools) return "tools need";
    return spec.documents ? "documents need" : "";
  }

  // Nothing for token ids. An Error if the parts of `spec` do not go together, or do not suit this model.
  std::optional<PromptText> text_of(const PromptSpec& spec) const {
    const auto date = spec.date ? parse_date(*spec.date) : jinja::default_date;
    const auto* messages = std::get_if<Messages>(&spec.content);
    if (std::holds_alternative<std::monostate>(spec.content) || (messages && !*messages)) {
      fail("there is no prompt. Give text, token ids or messages.");
    }
    const std::string_view subject = chat_part(spec);
    if (std::holds_alternative<std::vector<TokenId>>(spec.content)) {
      if (subject.empty()) return std::nullopt;
      fail_usage("{} the chat template, but token ids are used as they are.", subject);
    }
    if (uses_template(spec))
      return (spec.tools && !format_.tool_template.empty() ? tool_chat_ : chat_).render(spec, date);
    if (subject.empty()) {
      const auto& text = std::get<std::string>(spec.content);
      in_context("prompt", [&] { check_utf8(text); });
      return PromptText{text, spec.literal};
    }
    if (spec.raw)
      fail_usage("{} the chat template, which `raw` turns off. Leave out one of the two.", subject);
    fail(
        "{} a chat template, and this model has none. Put all the text in the prompt, or use an instruct "
        "model.",
        subject);
  }

  Prompt build_pair(const std::optional<PromptText>& text, const std::string& pair) const {
    if (!format_.has_encoder) fail_usage("`pair` is an encoder's second text, but this model has no encoder");
    if (!text) fail_usage("`pair` goes with a text, but token ids are used as they are");
    in_setting("pair", [&] { check_utf8(pair); });
    EncodedInput input = tokenizer_.encode_input(text->text, pair, std::numeric_limits<size_t>::max());
    check_ids(input.ids);
    return {std::move(input.ids), false, std::move(input.types)};
  }

  Prompt build(const PromptSpec& spec, const std::optional<PromptText>& text) const {
    if (spec.pair) return build_pair(text, *spec.pair);
    Prompt prompt{
        text ? encode(spec, text->text, text->literal) : std::get<std::vector<TokenId>>(spec.content),
        text && text->opens_turn};
    if (!text && spec.bos == true) start_with_bos(prompt.ids);
    check_ids(prompt.ids);
    return prompt;
  }

  // A template writes its own BOS. Raw text gets the tokenizer's, unless it starts with one and goes to a
  // decoder.
  std::vector<TokenId> encode(const PromptSpec& spec, std::string_view text,
                              std::span<const Range> literal) const {
    if (spec.allow_special) literal = {};
    auto ids = tokenizer_.encode(text, {.add_special = !uses_template(spec), .literal = literal});
    if (const auto added = tokenizer_.prefix(); !uses_template(spec) && !added.empty()) {
      const bool text_has_its_own = ids.size() > added.size() && ids[added.size()] == added.front();
      if (spec.bos == false || (text_has_its_own && !format_.has_encoder)) ids.erase(ids.begin());
    }
    if (spec.bos == true) start_with_bos(ids);
    return ids;
  }

  Continuations encode_together(const PromptSpec& spec, const PromptText& prompt,
                                std::span<const std::string> endings) const {
    const auto encode_unfinished = [&](std::string_view text) {
      std::vector<Range> literal = prompt.literal;
      // In a chat, an ending is part of a message, so it stays text.
      if (uses_template(spec) && text.size() > prompt.text.size())
        literal.push_back({prompt.text.size(), text.size()});
      std::vector<TokenId> ids = encode(spec, text, literal);
      // The end token that some tokenizers add has no place in a text that goes on.
      if (!uses_template(spec)) ids.resize(ids.size() - std::min(ids.size(), tokenizer_.suffix().size()));
      return ids;
    };
    Continuations result = split_at_boundary(tokenizer_, encode_unfinished, prompt.text + prompt.trimmed,
                                             endings, spec.allow_special);
    result.prompt.is_chat = prompt.opens_turn;
    return result;
  }

  // After token ids or the start of a turn, there is no text to join. An answer that does not start on a
  // line of its own, as after [/INST], was trained with the space that the tokenizer puts before a text.
  Continuations encode_apart(Prompt prompt, std::span<const std::string> endings, bool allow_special) const {
    const bool starts_text = prompt.is_chat && !tokenizer_.bytes(prompt.ids.back()).ends_with('\n');
    Continuations result{std::move(prompt), {}};
    for (const std::string& ending : endings) {
      const Range all{0, ending.size()};
      result.endings.push_back(
          starts_text
              ? tokenizer_.encode(ending, {.add_special = false, .literal = {&all, allow_special ? 0U : 1U}})
              : tokenizer_.encode_continuation(ending, allow_special));
    }
    return result;
  }

  Continuations encode_targets(Prompt source, std::span<const std::string> endings) const {
    Continuations result{std::move(source), {}};
    for (const std::string& ending : endings) result.endings.push_back(tokenizer_.encode(ending));
    return result;
  }

  void start_with_bos(std::vector<TokenId>& ids) const {
    if (!bos_) fail("`bos` asks for a BOS token, and this model has none.");
    if (ids.empty() || ids.front() != *bos_) ids.insert(ids.begin(), *bos_);
  }

  void check_ids(const std::vector<TokenId>& ids) const {
    if (ids.empty()) {
      fail("the prompt has no tokens. Give some text{}.",
           spell(bos_ ? ", or use `bos` to start from the BOS token" : ""));
    }
    const auto stray = std::ranges::find_if(ids, [&](TokenId id) { return id >= vocabulary_; });
    if (stray != ids.end()) {
      fail("the prompt has the token id {} at position {}, but the model's ids run from 0 to {}.", *stray,
           stray - ids.begin(), vocabulary_ - 1);
    }
  }

  Tokenizer tokenizer_;
  PromptFormat format_;
  size_t vocabulary_;
  std::optional<TokenId> bos_;
  ChatTemplate chat_{format_, format_.chat_template};
  ChatTemplate tool_chat_{format_, format_.tool_template};
};

PromptBuilder::PromptBuilder(Tokenizer tokenizer, PromptFormat format, size_t vocabulary)
    : state_(std::make_shared<State>(std::move(tokenizer), std::move(format), vocabulary)) {}

Prompt PromptBuilder::build(const PromptSpec& spec) const { return state_->build(spec); }

Continuations PromptBuilder::continue_with(const PromptSpec& spec,
                                           std::span<const std::string> endings) const {
  return state_->continue_with(spec, endings);
}

const PromptFormat& PromptBuilder::format() const { return state_->format(); }
std::optional<TokenId> PromptBuilder::bos() const { return state_->bos(); }

}  // namespace attn_run
