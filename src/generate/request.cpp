#include "attn_run/generate/request.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

constexpr size_t max_list_length = 1024;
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
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

uint64_t whole(const Json& value, uint64_t least, uint64_t most) {
  const auto number = parse_number<uint64_t>(value);
  if (!number || *number < least || *number > most) {
    expected(fmt::format("a whole number from {} to {}", least, with_commas(most)), value);
  }
  return *number;
}

double real(const Json& value, double least, double most) {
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

std::vector<std::string> texts(const Json& value) {
  if (!value.is_array()) return texts(Json::array({value}));
  if (value.size() > max_list_length)
    fail("has {} entries, but the limit is 1,024", with_commas(value.size()));
  std::vector<std::string> all;
  for (const Json& item : value) {
    if (all.emplace_back(text(item)).empty()) expected("text that is not empty", item);
  }
  return all;
}

// {"ID": VALUE} in JSON, and "ID=VALUE" from flags.
void set_logit_bias(Request& request, const Json& value) {
  if (!value.is_structured()) expected("an object that maps token ids to numbers", value);
  request.logit_bias.clear();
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
    request.logit_bias[static_cast<TokenId>(whole(id, 0, any_size))] =
        bias == "-inf" ? -INFINITY : static_cast<float>(real(bias, -1e9, 1e9));
  }
}

void set_max_tokens(Request& request, const Json& value) {
  const auto count = parse_number<int64_t>(value);
  if (!count || *count < -1) expected("a whole number, or -1 for the rest of the context", value);
  request.max_tokens = *count == -1 ? std::nullopt : std::optional<size_t>(*count);
}

using enum RequestField::Takes;

constexpr std::array<RequestField, 17> fields{{
    {"system", "--system", value, "TEXT", "A system message, for a model with a chat template",
     [](Request& r, const Json& v) { r.prompt.system = text(v); }},
    {"max_tokens", "-n,--max-tokens", value, "N",
     "The most tokens to write (256); 0 only reads, -1 fills the context", set_max_tokens},
    {"stop", "--stop", values, "TEXT", "Stop before this text; repeatable",
     [](Request& r, const Json& v) { r.stops = texts(v); }},
    {"ignore_eos", "--ignore-eos", nothing, "", "Go on past the model's end token",
     [](Request& r, const Json& v) { r.ignore_eos = truth(v); }},
    {"choices", "--choice", values, "TEXT", "Answer with the likeliest of these texts; repeatable",
     [](Request& r, const Json& v) { r.choices = texts(v); }},
    {"json_schema", "--json-schema", json_file, "FILE", "Write only JSON that this schema accepts",
     [](Request& r, const Json& v) {
       r.json_schema = std::make_shared<Json>(v.is_string() ? parse_json(text(v)) : v);
     }},
    {"logprobs", "--logprobs", value, "K", "Give each token's log-probability, and K alternatives",
     [](Request& r, const Json& v) { r.logprobs = whole(v, 0, max_list_length); }},
    {"samples", "--samples", value, "N", "How many texts to sample (1)",
     [](Request& r, const Json& v) { r.samples = whole(v, 1, 65536); }},
    {"seed", "--seed", value, "N|random", "The seed for sampling (0)",
     [](Request& r, const Json& v) { r.seed = whole(v, 0, std::numeric_limits<uint64_t>::max()); }},
    {"temperature", "--temperature,--temp", value, "X", "0 is greedy; higher is more random",
     [](Request& r, const Json& v) { r.temperature = real(v, 0, 1000); }},
    {"top_k", "--top-k", value, "N", "Sample from the N likeliest tokens; 0 is off",
     [](Request& r, const Json& v) { r.top_k = whole(v, 0, any_size); }},
    {"top_p", "--top-p", value, "P", "Sample from the likeliest tokens that add up to P",
     [](Request& r, const Json& v) { r.top_p = real(v, 0, 1); }},
    {"min_p", "--min-p", value, "P", "Drop tokens less than P times as likely as the best",
     [](Request& r, const Json& v) { r.min_p = real(v, 0, 1); }},
    {"repetition_penalty", "--repetition-penalty,--repeat-penalty", value, "X",
     "Above 1, discourage the tokens of prompt and output",
     [](Request& r, const Json& v) { r.repetition_penalty = real(v, 0.001, 1000); }},
    {"presence_penalty", "--presence-penalty", value, "X",
     "Take X from the logit of each token in the output",
     [](Request& r, const Json& v) { r.presence_penalty = real(v, -1000, 1000); }},
    {"frequency_penalty", "--frequency-penalty", value, "X", "The same, for each time that it appears",
     [](Request& r, const Json& v) { r.frequency_penalty = real(v, -1000, 1000); }},
    {"logit_bias", "--logit-bias", values, "ID=VALUE", "Add to a token's logit; repeatable", set_logit_bias},
}};

}  // namespace

std::span<const RequestField> request_fields() { return fields; }

bool set_field(Request& request, std::string_view name, const Json& member) {
  const auto* field = std::ranges::find(fields, name, &RequestField::name);
  if (field == fields.end()) return false;
  if (!member.is_null()) in_context(name, [&] { field->set(request, with_rounded_numbers(member)); });
  return true;
}

uint64_t derive_seed(uint64_t seed, uint64_t index) { return random_bits(~seed, index) >> 11; }

std::vector<TokenId> parse_token_ids(const Json& list) {
  std::vector<TokenId> ids;
  if (list.is_array()) {
    for (const Json& id : list) ids.push_back(static_cast<TokenId>(whole(id, 0, any_size)));
    return ids;
  }
  if (!list.is_string()) expected("a list of token ids", list);
  constexpr std::string_view separators = "[], \t\r\n";
  const auto& all = list.get_ref<const std::string&>();
  for (size_t at = all.find_first_not_of(separators); at != std::string::npos;) {
    const size_t end = all.find_first_of(separators, at);
    ids.push_back(static_cast<TokenId>(whole(all.substr(at, end - at), 0, any_size)));
    at = all.find_first_not_of(separators, end);
  }
  return ids;
}

}  // namespace attn_run
