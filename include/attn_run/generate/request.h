#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attn_run/prompt/prompt.h"

namespace attn_run {

inline constexpr size_t max_request_bytes = size_t{64} << 20;

// What the user asks for. A setting that is empty takes the model's default.
struct Request {
  PromptSpec prompt;

  std::optional<size_t> max_tokens = 256;  // empty: to the end of the context
  bool max_tokens_is_default = true;       // so an encoder-decoder's own limit may lower it
  std::vector<std::string> stops;
  bool ignore_eos = false;
  size_t samples = 1;
  std::optional<uint64_t> seed;
  std::optional<size_t> logprobs;
  bool echo = false;  // `logprobs` also cover the prompt, and an end token counts as output
  std::vector<std::string> choices;
  std::vector<double> choice_means;  // empty, or what to subtract from each choice's log-probability
  std::shared_ptr<const Json> json_schema;
  std::optional<std::string> regex;
  bool partial_json = false;  // JSON that `max_tokens` or a stop string cuts short is a result, and no error

  std::optional<double> temperature;
  std::optional<size_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<TokenId, float> logit_bias;

  std::optional<size_t> min_tokens;       // before an end token may come
  std::optional<size_t> no_repeat_ngram;  // no run of so many tokens comes twice; 0 is off
  std::optional<TokenId> forced_first;
  std::optional<TokenId> forced_last;  // if the output reaches `max_tokens`

  std::optional<size_t> beams;
  std::optional<double> length_penalty;
  std::optional<std::string> early_stopping;  // "true", "false" or "never"

  // As for a dump: if the model has nothing to write, or the text no mask, it is read and that is no error.
  bool may_only_read = false;
  bool draft = true;
  bool model_rules = true;  // heed the model's other decoding settings, such as its banned tokens
};

// One setting of a request. The flags, the members of JSON, and the check of a resumed batch all come from
// the one table of these.
struct RequestField {
  // What a flag takes. One that takes nothing sets true, or false if it is a `negation`.
  enum class Takes { nothing, negation, value, values, json_file };

  std::string_view name;
  Takes takes;
  std::string_view value_name;
  std::string_view help;
  // An Error that says what was expected. A number may come as text, as it does from a flag or a table.
  void (*set)(Request& request, const Json& value);
  // Null if it is not set. Stored batch results hold a hash of this, so its form must stay. A field that
  // changes no result has no getter.
  Json (*get)(const Request& request);
  // Whether a row or a body may set it. If not, a column of that name is the user's own, as `date` often is.
  bool in_json = true;
};

std::span<const RequestField> request_fields();

// Sets `request` from one member of a JSON request, and returns whether `name` is a field. Null sets nothing.
bool set_field(Request& request, std::string_view name, const Json& member);

// The members of a row that can hold its prompt.
inline constexpr std::array<std::string_view, 3> prompt_fields{"prompt", "prompt_ids", "messages"};

// Reads the prompt from that member of `row`. Under any name but the last two, it is text.
void set_prompt(PromptSpec& spec, const Json& row, std::string_view name);

// Whether the row has that member, and it goes to the chat template with its messages, as tools do.
bool joins_messages(const Json& row, std::string_view name);

// A row's messages with those members, for set_conversation.
Json conversation_of(const Json& row);

// The `index`th seed that follows from `seed`. It is below 2^53, so every JSON reader keeps it whole.
uint64_t derive_seed(uint64_t seed, uint64_t index);

// From a JSON list, or from text such as "1,2,3".
std::vector<TokenId> parse_token_ids(const Json& list);

}  // namespace attn_run
