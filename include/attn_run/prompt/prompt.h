#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <span>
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
  std::string tool_template = {};                     // if not empty, a chat with tools takes this one
  // An encoder reads the prompt: it is a whole text, and what follows it is another. Not stored in m.bin.
  bool has_encoder = false;

  bool mentions(std::string_view variable) const {
    return chat_template.find(variable) != std::string::npos ||
           tool_template.find(variable) != std::string::npos;
  }
};

// A conversation: a checked JSON array of {"role", "content", ...}.
using Messages = std::shared_ptr<const Json>;

// An Error that names the message and field, unless `value` is a conversation or {"messages": one}.
// OpenAI's forms become those that templates expect: text parts are one string, a part per line, null
// fields are gone, and a tool call's arguments are an object.
Messages parse_messages(const Json& value);

// A checked JSON array of objects, as tools and documents are. No pointer for null or an empty list.
std::shared_ptr<const Json> parse_objects(const Json& list);

struct PromptSpec {
  std::variant<std::monostate, std::string, std::vector<TokenId>, Messages> content;
  std::optional<std::string> system;
  bool raw = false;         // text is not a user turn, even if there is a template
  std::optional<bool> bos;  // overrides whether the prompt starts with BOS
  bool think = false;
  std::optional<std::string> date;         // YYYY-MM-DD, for templates; one fixed date by default
  std::vector<Range> literal = {};         // bytes of a raw text in which no special token is recognised
  std::shared_ptr<const Json> tools = {};  // from parse_objects
  std::shared_ptr<const Json> documents = {};
  bool continue_final_message = true;    // if it is the assistant's; else a new turn follows it
  std::optional<std::string> pair = {};  // an encoder's second text
  bool allow_special = false;            // special tokens typed in a message or a row's field count as tokens
};

// The keys of a conversation that is given as an object.
inline constexpr std::string_view conversation_keys[] = {"messages", "system", "tools", "documents",
                                                         "continue_final_message"};

// Sets `spec` from a list of messages, or an object of conversation_keys. Any other key is an Error.
void set_conversation(PromptSpec& spec, const Json& value);

// An Error unless `text` is a real day, written YYYY-MM-DD.
std::chrono::year_month_day parse_date(std::string_view text);

struct Prompt {
  std::vector<TokenId> ids;
  bool is_chat = false;             // it ends where the assistant's turn begins
  std::vector<uint8_t> types = {};  // which text of a pair each token is from; empty without one
};

// A prompt, and the tokens of each text that may follow it.
struct Continuations {
  Prompt prompt;
  std::vector<std::vector<TokenId>> endings;
};

bool is_white_space(const Tokenizer& tokenizer, TokenId id);

// Turns text, ids or messages into a prompt. It is cheap to copy, and safe to use from several threads.
class PromptBuilder {
 public:
  // `vocabulary` is the number of ids that the model can read. A template that cannot be parsed fails
  // only the prompts that need it.
  PromptBuilder(Tokenizer tokenizer, PromptFormat format, size_t vocabulary);

  Prompt build(const PromptSpec& spec) const;

  // The one rule for the boundary, which choices, scoring and patching share. Each ending is tokenized
  // together with the prompt. It takes over the prompt's final spaces, and any other final white space that
  // is split anew before it. No token spans the boundary otherwise.
  // For an encoder-decoder the prompt is the source, and each ending a target with its own special tokens,
  // as transformers' `text_target`. The decoder's start token is not among them.
  Continuations continue_with(const PromptSpec& spec, std::span<const std::string> endings) const;

  const PromptFormat& format() const;
  std::optional<TokenId> bos() const;

 private:
  class State;
  std::shared_ptr<const State> state_;
};

}  // namespace attn_run
