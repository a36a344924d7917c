#pragma once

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
Messages parse_messages(const Json& value);

struct PromptSpec {
  std::variant<std::monostate, std::string, std::vector<TokenId>, Messages> content;
  std::optional<std::string> system;
  bool raw = false;         // text is not a user turn, even if there is a template
  std::optional<bool> bos;  // overrides whether the prompt starts with BOS
  bool think = false;
  std::optional<std::string> date;  // YYYY-MM-DD, for templates; one fixed date by default
};

struct Prompt {
  std::vector<TokenId> ids;
  bool is_chat = false;  // it ends where the assistant's turn begins
};

// Turns text, ids or messages into a prompt. Safe to use from several threads.
class PromptBuilder {
 public:
  // `vocabulary` is the number of ids that the model can read.
  PromptBuilder(Tokenizer tokenizer, PromptFormat format, size_t vocabulary);

  Prompt build(const PromptSpec& spec) const;

  const PromptFormat& format() const;
  std::optional<TokenId> bos() const;
};

}  // namespace attn_run
