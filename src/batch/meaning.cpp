#include "meaning.h"

#include <algorithm>
#include <cctype>

#include "attn_run/base/error.h"
#include "attn_run/schema/schema.h"
#include "fields.h"

namespace attn_run::batch::meaning {
namespace {

constexpr std::string_view final_space = "a prompt's final white space now belongs to what follows it";
constexpr std::string_view lost_message = "a message that the chat template leaves out is now an error";
constexpr std::string_view assumed_top_k =
    "a model that names no top-k now samples from the best 50 tokens, where `top_k` 0 takes them all";

bool can_build(const Model& model, const PromptSpec& spec) {
  try {
    model.prompts.build(spec);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool begins(const std::vector<TokenId>& start, const std::vector<TokenId>& whole) {
  return common_prefix(start, whole) == start.size();
}

bool one_begins_another(const Tokenizer& tokenizer, std::span<const std::string> choices) {
  std::vector<std::string_view> sorted(choices.begin(), choices.end());
  std::ranges::sort(sorted);
  for (auto start = sorted.begin(); start != sorted.end(); ++start) {
    for (auto whole = start + 1; whole != sorted.end() && whole->starts_with(*start); ++whole) {
      if (*whole != *start &&
          begins(tokenizer.encode_continuation(*start), tokenizer.encode_continuation(*whole)))
        return true;
    }
  }
  return false;
}

bool splits_anew(const Tokenizer& tokenizer, std::string_view prompt, std::span<const std::string> endings) {
  if (prompt.empty() || std::isspace(static_cast<unsigned char>(prompt.back())) == 0) return false;
  if (prompt.back() == ' ') return true;
  // The last word decides how the white space after it is split.
  const size_t word = prompt.find_last_of(" \n", prompt.find_last_not_of(" \t\n\v\f\r"));
  const std::string tail(prompt.substr(word == prompt.npos ? 0 : word));
  const std::vector<TokenId> alone = tokenizer.encode(tail, {.add_special = false});
  return std::ranges::any_of(endings, [&](const std::string& ending) {
    return !begins(alone, tokenizer.encode(tail + ending, {.add_special = false}));
  });
}

bool has_quoted_arguments(const Json& message) {
  const Json* calls = find_field(message, "tool_calls");
  return calls != nullptr && std::ranges::any_of(*calls, [](const Json& call) {
           const Json* function = find_field(call, "function");
           const Json* arguments = find_field(function != nullptr ? *function : call, "arguments");
           return arguments != nullptr && arguments->is_string();
         });
}

// Null fields are now dropped, and reasoning is given under each of its names.
bool has_rewritten_field(const Json& message, std::string_view chat_template) {
  const auto reads = [&](std::string_view name) { return chat_template.find(name) != chat_template.npos; };
  return std::ranges::any_of(message.items(), [&](const auto& field) {
    const std::string& name = field.key();
    if (field.value().empty()) return name != "content" && reads(name);
    return (name.starts_with("reasoning") || name == "thinking") &&
           (reads("reasoning_content") || reads(".thinking"));
  });
}

}  // namespace

std::string_view of_endings(const Tokenizer& tokenizer, std::string_view prompt,
                            std::span<const std::string> endings) {
  if (splits_anew(tokenizer, prompt, endings)) return final_space;
  return one_begins_another(tokenizer, endings)
             ? "a choice's probability now leaves out the longer choices that begin with it"
             : "";
}

std::string_view of_messages(const Model& model, const Json& messages) {
  if (messages.contains("messages"))
    return messages.size() > 1 ? tools : of_messages(model, messages["messages"]);
  const std::string& source = model.prompts.format().chat_template;
  const Messages parsed = parse_messages(messages);
  if (parsed->back().at("role") == "assistant") return "a last message from the assistant is now continued";
  bool is_plain = true;
  for (size_t i = 0; i < messages.size(); ++i) {
    const Json& role = parsed->at(i).at("role");
    if (role == "developer" &&
        (messages[i].at("role") != role ||
         (source.find("'developer'") == source.npos && source.find("\"developer\"") == source.npos)))
      return "a developer message now becomes a system message";
    if (has_quoted_arguments(messages[i]))
      return "a tool call's arguments now reach the template as an object";
    if (has_rewritten_field(messages[i], source))
      return "a message's null fields and its reasoning now reach the template in another form";
    is_plain = is_plain && messages[i].size() == 2 &&
               (role == "user" || role == "assistant" || (role == "system" && i == 0));
  }
  return is_plain || can_build(model, {.content = parsed}) ? "" : lost_message;
}

Requests::Requests(const Model& model) : model_(model) {
  const PromptSpec turn{.content = std::string("a")};
  if (model.prompts.format().chat_template.empty() || !can_build(model, turn)) return;
  turn_end_ = model.tokenizer.bytes(model.prompts.build(turn).ids.back());
  drops_system_ = !can_build(model, {.content = turn.content, .system = "b"});
}

std::string_view Requests::of(const Request& request) const {
  if (const std::string_view reason = of_constraint(request); !reason.empty()) return reason;
  if (request.beams > 1U || request.min_tokens > 0U || request.no_repeat_ngram > 0U || request.forced_first ||
      request.forced_last)
    return "fields named beams, min_tokens, no_repeat_ngram, forced_first and forced_last are now settings";
  const PromptSpec& prompt = request.prompt;
  const auto* messages = std::get_if<Messages>(&prompt.content);
  if (drops_system_ && (prompt.system || (messages && (*messages)->front().at("role") == "system")))
    return lost_message;
  if (request.choices.empty()) {
    const double usual = request.json_schema ? 0 : model_.defaults.temperature;
    const bool takes_top_k = request.temperature.value_or(usual) > 0 && !request.top_k;
    return takes_top_k && model_.defaults.top_k_is_assumed ? assumed_top_k : "";
  }
  if (request.choices.size() == 1) return "a lone choice is now an error";
  if (std::holds_alternative<std::vector<TokenId>>(prompt.content))
    return of_endings(model_.tokenizer, "", request.choices);
  // In a chat, the end of the turn follows each choice, so none begins another.
  if (!prompt.raw && !model_.prompts.format().chat_template.empty())
    return turn_end_.ends_with(' ') ? final_space : "";
  return messages ? "" : of_endings(model_.tokenizer, std::get<std::string>(prompt.content), request.choices);
}

std::string_view Requests::of_constraint(const Request& request) const {
  if (request.regex) return "a field named regex is now a setting";
  if (!request.json_schema) return "";
  const PromptSpec& prompt = request.prompt;
  std::string_view end = turn_end_;
  if (const auto* ids = std::get_if<std::vector<TokenId>>(&prompt.content)) {
    const bool is_known = !ids->empty() && ids->back() < model_.tokenizer.size();
    end = is_known ? model_.tokenizer.bytes(ids->back()) : "";
  } else if (const auto* text = std::get_if<std::string>(&prompt.content)) {
    if (prompt.raw || model_.prompts.format().chat_template.empty()) end = *text;
  }
  if (SchemaMatcher::lead_after(end) != SchemaMatcher::Lead::none)
    return "the model may now write white space before its JSON, after a prompt that ends without any";
  const std::string schema = request.json_schema->dump();
  const bool has_decimal = schema.find(R"("anyOf":[{"type":"number"},{"type":"string"})") != schema.npos &&
                           schema.find(R"("title":)") != schema.npos;
  return has_decimal ? "the string of a pydantic Decimal now holds only a number" : "";
}

std::vector<std::string> as_once_read(const std::string& text) {
  std::vector<std::string> texts{text + "\n"};
  // The file starts at the start or, after the text of --prompt, past a blank line.
  constexpr size_t most_texts = 64;
  for (size_t start = 0; texts.size() < most_texts; start += 2) {
    std::string crlf = text.substr(0, start);
    for (const char letter : text.substr(start)) crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
    texts.push_back(crlf + "\r\n");
    texts.push_back(std::move(crlf));
    start = text.find("\n\n", start);
    if (start == std::string::npos) break;
  }
  return texts;
}

std::string outdated(std::string_view reason) {
  return fmt::format("was written by attn-run 0.1, for which its request meant something else: {}",
                     spell(reason));
}

}  // namespace attn_run::batch::meaning
