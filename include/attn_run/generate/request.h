#pragma once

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
  std::vector<std::string> stops;
  bool ignore_eos = false;
  size_t samples = 1;
  std::optional<uint64_t> seed;
  std::optional<size_t> logprobs;
  std::vector<std::string> choices;
  std::shared_ptr<const Json> json_schema;
  bool partial_json = false;  // JSON that `max_tokens` cuts short is a result, and no error

  std::optional<double> temperature;
  std::optional<size_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<TokenId, float> logit_bias;

  bool draft = true;
  bool model_rules = true;  // heed the model's other decoding settings, such as its banned tokens
};

// One setting of a request, under its name in JSON and its flags on the command line.
struct RequestField {
  // What the flags take, and so what the command line passes to `set`.
  enum class Takes { nothing, value, values, json_file };

  std::string_view name;
  std::string_view flags;
  Takes takes;
  std::string_view value_name;
  std::string_view help;
  // An Error that says what was expected. A number may come as text, as it does from a flag or a table.
  void (*set)(Request& request, const Json& value);
};

std::span<const RequestField> request_fields();

// Sets `request` from one member of a JSON request, and returns whether `name` is a field. Null sets nothing.
bool set_field(Request& request, std::string_view name, const Json& member);

// The `index`th seed that follows from `seed`. It is below 2^53, so every JSON reader keeps it whole.
uint64_t derive_seed(uint64_t seed, uint64_t index);

// From a JSON list, or from text such as "1,2,3".
std::vector<TokenId> parse_token_ids(const Json& list);

}  // namespace attn_run
