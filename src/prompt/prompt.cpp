#include "attn_run/prompt/prompt.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/jinja/template.h"

namespace attn_run {
namespace {

// Some templates spell a control token from the role, as '<|' + role + '|>'. Only these roles may do so.
constexpr std::string_view standard_roles[] = {"system", "developer", "user", "assistant", "tool"};

Json message(std::string_view role, const std::string& content) {
  in_context(role == "user" ? "prompt" : role, [&] { check_utf8(content); });
  Json object;
  object["role"] = role;
  object["content"] = content;
  return object;
}

Json conversation(const PromptSpec& spec) {
  Json messages = Json::array();
  if (spec.system) messages.push_back(message("system", *spec.system));
  if (const auto* text = std::get_if<std::string>(&spec.content)) {
    messages.push_back(message("user", *text));
    return messages;
  }
  const Json& given = *std::get<Messages>(spec.content);
  if (spec.system && given.at(0).at("role") == "system") {
    fail("the messages already start with a system message. Leave out that one or the other system text.");
  }
  messages.insert(messages.end(), given.begin(), given.end());
  return messages;
}

}  // namespace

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

  Prompt build(const PromptSpec& spec) const {
    const auto date = spec.date ? parse_date(*spec.date) : jinja::default_date;
    Prompt prompt{.is_chat = is_chat(spec)};
    if (prompt.is_chat) {
      prompt.ids = encode_chat(spec, date);
    } else if (const auto* text = std::get_if<std::string>(&spec.content)) {
      prompt.ids = encode_raw(*text, spec);
    } else {
      prompt.ids = std::get<std::vector<TokenId>>(spec.content);
    }
    if (spec.bos == true) start_with_bos(prompt.ids);
    check_ids(prompt.ids);
    return prompt;
  }

  const PromptFormat& format() const { return format_; }
  std::optional<TokenId> bos() const { return bos_; }

 private:
  // An Error if the parts of `spec` do not go together, or do not suit this model.
  bool is_chat(const PromptSpec& spec) const {
    const auto* messages = std::get_if<Messages>(&spec.content);
    if (std::holds_alternative<std::monostate>(spec.content) || (messages && !*messages)) {
      fail("there is no prompt. Give text, token ids or messages.");
    }
    if (std::holds_alternative<std::vector<TokenId>>(spec.content)) {
      if (spec.system) fail_usage("system text cannot go with token ids, which are used as they are.");
      return false;
    }
    if (!spec.raw && !format_.chat_template.empty()) return true;
    if (!messages && !spec.system) return false;
    const std::string_view subject = messages ? "messages need" : "system text needs";
    if (spec.raw)
      fail_usage("{} the chat template, which --raw turns off. Leave out one of the two.", subject);
    fail(
        "{} a chat template, and this model has none. Put all the text in the prompt, or use an instruct "
        "model.",
        subject);
  }

  std::vector<TokenId> encode_raw(const std::string& text, const PromptSpec& spec) const {
    in_context("prompt", [&] { check_utf8(text); });
    auto ids = tokenizer_.encode(text, {.literal = spec.literal});
    const auto added = tokenizer_.prefix();
    if (added.empty()) return ids;
    const bool text_has_its_own = ids.size() > added.size() && ids[added.size()] == added.front();
    if (spec.bos == false || text_has_its_own) ids.erase(ids.begin());
    return ids;
  }

  std::vector<TokenId> encode_chat(const PromptSpec& spec, std::chrono::year_month_day date) const {
    Json data;
    data["messages"] = conversation(spec);
    const Json settings = template_settings(spec);
    const jinja::Template& parsed = chat_template();
    jinja::Rendered rendered;
    try {
      rendered =
          parsed.render({.data = &data, .settings = &settings, .plain_words = standard_roles, .date = date});
    } catch (const Error& error) {
      fail("chat {}", error.what());
    }
    return tokenizer_.encode(rendered.text, {.add_special = false, .literal = rendered.data});
  }

  Json template_settings(const PromptSpec& spec) const {
    Json settings;
    for (const auto& [name, token] : format_.special_tokens) settings[name] = token;
    // The first id is not simply dropped, because some models' BOS is also the token that opens a turn.
    if (spec.bos == false) settings["bos_token"] = "";
    settings["add_generation_prompt"] = true;
    settings["enable_thinking"] = spec.think;
    settings["thinking"] = spec.think;
    settings["tools"] = nullptr;
    settings["documents"] = nullptr;
    return settings;
  }

  const jinja::Template& chat_template() const {
    std::call_once(parse_once_, [&] {
      try {
        template_.emplace(format_.chat_template, jinja::Dialect::chat);
      } catch (const Error& error) {
        template_error_ = error.what();
      }
    });
    if (!template_) fail("chat {}\nUse --raw to send the text without it.", template_error_);
    return *template_;
  }

  void start_with_bos(std::vector<TokenId>& ids) const {
    if (!bos_) fail("--bos asks for a BOS token, and this model has none.");
    if (ids.empty() || ids.front() != *bos_) ids.insert(ids.begin(), *bos_);
  }

  void check_ids(const std::vector<TokenId>& ids) const {
    if (ids.empty()) {
      fail("the prompt has no tokens. Give some text{}.",
           bos_ ? ", or use --bos to start from the BOS token" : "");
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
  mutable std::once_flag parse_once_;
  mutable std::optional<jinja::Template> template_;
  mutable std::string template_error_;
};

PromptBuilder::PromptBuilder(Tokenizer tokenizer, PromptFormat format, size_t vocabulary)
    : state_(std::make_shared<State>(std::move(tokenizer), std::move(format), vocabulary)) {}

Prompt PromptBuilder::build(const PromptSpec& spec) const { return state_->build(spec); }
const PromptFormat& PromptBuilder::format() const { return state_->format(); }
std::optional<TokenId> PromptBuilder::bos() const { return state_->bos(); }

}  // namespace attn_run
