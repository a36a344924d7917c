#include "attn_run/generate/request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

constexpr size_t max_list_length = 1024;
constexpr size_t max_beams = 256;
constexpr uint64_t any_size = std::numeric_limits<uint32_t>::max();

[[noreturn]] void expected(std::string_view what, const Json& found) {
  fail("expected {}, but found {}", what, excerpt(found));
}

template <class Number>
std::optional<Number> parse_number(const Json& value) {
  const std::string whole_text = value.is_string()   ? value.get<std::string>()
                                 : value.is_number() ? value.dump()
                                                     : "";
  std::string_view text = whole_text;
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  // Spreadsheets and pandas write whole numbers as 5.0.
  if (text.ends_with(".0")) text.remove_suffix(2);
  return as_number<Number>(text);
}

template <uint64_t least, uint64_t most>
uint64_t whole(const Json& value) {
  const auto number = parse_number<uint64_t>(value);
  if (!number || *number < least || *number > most) {
    expected(fmt::format("a whole number from {} to {}", least, with_commas(most)), value);
  }
  return *number;
}

template <double least, double most>
double real(const Json& value) {
  const auto number = parse_number<double>(value);
  if (!number || !(*number >= least && *number <= most))
    expected(fmt::format("a number from {} to {}", least, most), value);
  return *number;
}

bool truth(const Json& value) {
  if (value == true || value == "true" || value == "True" || value == "TRUE") return true;
  if (value == false || value == "false" || value == "False" || value == "FALSE") return false;
  expected("true or false", value);
}

std::string text(const Json& value) {
  if (!value.is_string()) expected("text", value);
  check_utf8(value.get_ref<const std::string&>());
  return value;
}

std::string nonempty_text(const Json& value) {
  if (value == "") expected("text that is not empty", value);
  return text(value);
}

std::vector<std::string> texts(const Json& value) {
  if (!value.is_array()) return texts(Json::array({value}));
  if (value.size() > max_list_length)
    fail("has {} entries, but the limit is 1,024", with_commas(value.size()));
  std::vector<std::string> all;
  for (const Json& item : value) all.push_back(nonempty_text(item));
  return all;
}

TokenId token_id(const Json& value) { return static_cast<TokenId>(whole<0, any_size>(value)); }

// {"ID": VALUE} in JSON, and "ID=VALUE" from flags.
std::map<TokenId, float> biases(const Json& value) {
  if (!value.is_structured()) expected("an object that maps token ids to numbers", value);
  std::map<TokenId, float> all;
  for (const auto& [key, item] : value.items()) {
    std::string id = key;
    Json bias = item;
    if (value.is_array()) {
      const std::string both = text(item);
      const size_t equals = both.find('=');
      if (equals == std::string::npos) expected("ID=VALUE", item);
      id = both.substr(0, equals);
      bias = both.substr(equals + 1);
    }
    all[token_id(id)] = bias == "-inf" ? -INFINITY : static_cast<float>(real<-1e9, 1e9>(bias));
  }
  return all;
}

void set_max_tokens(Request& request, const Json& value) {
  const auto count = parse_number<int64_t>(value);
  if (!count || *count < -1) expected("a whole number, or -1 for the rest of the context", value);
  request.max_tokens = *count == -1 ? std::nullopt : std::optional<size_t>(*count);
  request.max_tokens_is_default = false;
}

std::string truth_or_never(const Json& value) try {
  return value == "never" ? "never" : truth(value) ? "true" : "false";
} catch (const Error&) {
  expected("true, false or never", value);
}

std::string day(const Json& value) {
  parse_date(text(value));
  return value;
}

// A table has a list or an object as text.
Json structured(const Json& value) { return value.is_string() ? parse_json(text(value)) : value; }

std::shared_ptr<const Json> document(const Json& value) { return std::make_shared<Json>(structured(value)); }

// A member of a request, or of its prompt.
template <auto member>
auto& member_of(auto& request) {
  if constexpr (requires { request.*member; }) {
    return request.*member;
  } else {
    return request.prompt.*member;
  }
}

template <auto member, auto parse>
void store(Request& request, const Json& value) {
  member_of<member>(request) = parse(value);
}

template <auto member>
Json if_set(const Request& request) {
  const auto value = member_of<member>(request);
  if constexpr (requires { *value; }) {
    return value ? Json(*value) : Json();
  } else {
    return value == decltype(value)() ? Json() : Json(value);
  }
}

using enum RequestField::Takes;

template <auto member, auto parse>
constexpr RequestField field(std::string_view name, RequestField::Takes takes, std::string_view value_name,
                             std::string_view help, bool in_json = true) {
  return {name, takes, value_name, help, store<member, parse>, if_set<member>, in_json};
}

constexpr auto fields = std::to_array<RequestField>({
    field<&PromptSpec::system, text>("system", value, "TEXT",
                                     "A system message, for a model with a chat template"),
    field<&PromptSpec::pair, text>("pair", value, "TEXT", "A second text, for an encoder", false),
    field<&PromptSpec::raw, truth>("raw", nothing, "", "Take the prompt as it is, without the chat template",
                                   false),
    field<&PromptSpec::bos, truth>("bos", nothing, "", "Start with the BOS token", false),
    field<&PromptSpec::think, truth>("think", nothing, "", "Let a reasoning model think before it answers",
                                     false),
    field<&PromptSpec::date, day>("date", value, "YYYY-MM-DD",
                                  "The date that a chat template sees (2024-07-26)", false),
    field<&PromptSpec::allow_special, truth>("allow_special", nothing, "",
                                             "Control tokens typed in a message count as tokens", false),
    {"max_tokens", value, "N", "The most tokens to write (256); 0 only reads, -1 fills the context",
     set_max_tokens, [](const Request& r) { return r.max_tokens ? Json(*r.max_tokens) : Json(-1); }},
    field<&Request::min_tokens, whole<0, any_size>>("min_tokens", value, "N",
                                                    "Write at least N tokens before the end token"),
    field<&Request::stops, texts>("stop", values, "TEXT", "Stop before this text; repeatable"),
    field<&Request::ignore_eos, truth>("ignore_eos", nothing, "", "Go on past the model's end token"),
    field<&Request::choices, texts>("choices", values, "TEXT",
                                    "Answer with the likeliest of these texts; repeatable"),
    field<&Request::json_schema, document>("json_schema", json_file, "FILE|JSON",
                                           "Write only JSON that this schema accepts"),
    field<&Request::regex, nonempty_text>("regex", value, "PATTERN",
                                          "Write only text that this regex matches"),
    field<&Request::logprobs, whole<0, max_list_length>>(
        "logprobs", value, "K", "Give each token's log-probability, and K alternatives"),
    field<&Request::no_repeat_ngram, whole<0, any_size>>("no_repeat_ngram", value, "N",
                                                         "Let no run of N tokens come twice; 0 is off"),
    field<&Request::forced_first, token_id>("forced_first", value, "ID", "Start the output with this token"),
    field<&Request::forced_last, token_id>("forced_last", value, "ID",
                                           "End an output that reaches its limit with this token"),
    field<&Request::beams, whole<1, max_beams>>("beams", value, "N",
                                                "Follow the N likeliest texts at once; 1 is off"),
    field<&Request::length_penalty, real<-20., 20.>>(
        "length_penalty", value, "X", "Divide a text's score by length^X (1); higher is longer"),
    field<&Request::early_stopping, truth_or_never>("early_stopping", value, "WHEN",
                                                    "true: once N texts have ended; false; or never"),
    field<&Request::samples, whole<1, 65536>>("samples", value, "N", "How many texts to sample (1)"),
    {"seed", value, "N|random", "The seed for sampling (0)", store<&Request::seed, whole<0, UINT64_MAX>>,
     [](const Request& r) { return Json(r.seed.value_or(0)); }},
    field<&Request::temperature, real<0., 1000.>>("temperature", value, "X",
                                                  "0 is greedy; higher is more random"),
    field<&Request::top_k, whole<0, any_size>>("top_k", value, "N",
                                               "Sample from the N likeliest tokens; 0 is off"),
    field<&Request::top_p, real<0., 1.>>("top_p", value, "P",
                                         "Sample from the likeliest tokens that add up to P"),
    field<&Request::min_p, real<0., 1.>>("min_p", value, "P",
                                         "Drop tokens less than P times as likely as the best"),
    field<&Request::repetition_penalty, real<0.001, 1000.>>(
        "repetition_penalty", value, "X", "Above 1, discourage the tokens of prompt and output"),
    field<&Request::presence_penalty, real<-1000., 1000.>>(
        "presence_penalty", value, "X", "Take X from the logit of each token in the output"),
    field<&Request::frequency_penalty, real<-1000., 1000.>>("frequency_penalty", value, "X",
                                                            "The same, for each time that it appears"),
    field<&Request::logit_bias, biases>("logit_bias", values, "ID=VALUE",
                                        "Add to a token's logit; repeatable"),
    {"draft", negation, "", "Do not guess tokens ahead; the output is the same",
     store<&Request::draft, truth>, nullptr, false},
});

}  // namespace

std::span<const RequestField> request_fields() { return fields; }

bool set_field(Request& request, std::string_view name, const Json& member) {
  const auto* found = std::ranges::find(fields, name, &RequestField::name);
  if (found == fields.end() || !found->in_json) return false;
  const auto set = [&] { found->set(request, with_rounded_numbers(member)); };
  if (!member.is_null()) in_context(name, set, name);
  return true;
}

void set_prompt(PromptSpec& spec, const Json& row, std::string_view name) {
  if (name == "messages") return set_conversation(spec, conversation_of(row));
  const auto read = [&] {
    spec.content =
        name == "prompt_ids" ? decltype(spec.content)(parse_token_ids(row.at(name))) : text(row.at(name));
  };
  in_context(name, read, name);
}

bool joins_messages(const Json& row, std::string_view name) {
  if (name != "tools" && name != "documents" && name != "continue_final_message") return false;
  const Json* member = find_field(row, name);
  return find_field(row, "messages") != nullptr && member != nullptr && !member->empty() && *member != "";
}

Json conversation_of(const Json& row) {
  Json all = row["messages"].contains("messages") ? row["messages"] : Json{{"messages", row["messages"]}};
  for (const std::string_view name : conversation_keys) {
    if (joins_messages(row, name)) all[name] = in_context(name, [&] { return structured(row[name]); });
  }
  return all;
}

uint64_t derive_seed(uint64_t seed, uint64_t index) { return random_bits(~seed, index) >> 11; }

std::vector<TokenId> parse_token_ids(const Json& list) {
  std::vector<TokenId> ids;
  if (list.is_array()) {
    for (const Json& id : list) ids.push_back(token_id(id));
    return ids;
  }
  if (!list.is_string()) expected("a list of token ids", list);
  constexpr std::string_view separators = "[], \t\r\n";
  const auto& all = list.get_ref<const std::string&>();
  for (size_t at = all.find_first_not_of(separators); at != std::string::npos;) {
    const size_t end = all.find_first_of(separators, at);
    ids.push_back(token_id(all.substr(at, end - at)));
    at = all.find_first_not_of(separators, end);
  }
  return ids;
}

}  // namespace attn_run
