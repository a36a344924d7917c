#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "attn_run/base/json.h"
#include "attn_run/text/tokenizer.h"

namespace attn_run {

// What a model says about the form of its prompts.
struct PromptFormat {
  std::string chat_template;                          // Jinja source; empty if the model has none
  std::map<std::string, std::string> special_tokens;  // "bos_token" -> "<s>", and so on
};

// A conversation: a checked JSON array of {"role", "content", ...}.
using Messages = std::shared_ptr<const Json>;

// An Error that names the message and field, unless `value` is a conversation or {"messages": one}.
// Content given as a list of text parts becomes one string, a part per line.
Messages parse_messages(const Json& value);

struct PromptSpec {
  std::variant<std::monostate, std::string, std::vector<TokenId>, Messages> content;
  std::optional<std::string> system;
  bool raw = false;         // text is not a user turn, even if there is a template
  std::optional<bool> bos;  // overrides whether the prompt starts with BOS
  bool think = false;
  std::optional<std::string> date;  // YYYY-MM-DD, for templates; one fixed date by default
  std::vector<Range> literal = {};  // bytes of a raw text in which no special token is recognised
};

// An Error unless `text` is a real day, written YYYY-MM-DD.
std::chrono::year_month_day parse_date(std::string_view text);

struct Prompt {
  std::vector<TokenId> ids;
  bool is_chat = false;  // it ends where the assistant's turn begins
};

// Turns text, ids or messages into a prompt. It is cheap to copy, and safe to use from several threads.
class PromptBuilder {
 public:
  // `vocabulary` is the number of ids that the model can read. A template that cannot be parsed fails
  // only the prompts that need it.
  PromptBuilder(Tokenizer tokenizer, PromptFormat format, size_t vocabulary);

  Prompt build(const PromptSpec& spec) const;

  const PromptFormat& format() const;
  std::optional<TokenId> bos() const;

 private:
  class State;
  std::shared_ptr<const State> state_;
};

}  // namespace attn_run
