#include "openai.h"

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "fields.h"

namespace attn_run::batch::openai {
namespace {

constexpr size_t max_choices = 65536;

// Read apart from the settings, or of no effect on the text.
constexpr auto not_settings = std::to_array<std::string_view>(
    {"model", "messages", "prompt", "user", "metadata", "store", "service_tier", "safety_identifier",
     "prompt_cache_key", "stream_options", "parallel_tool_calls"});

// Values with which a field that we lack asks for nothing.
bool asks_nothing(const std::string& name, const Json& value) {
  return value.is_null() || value == false || value == Json::array() || (name == "best_of" && value == 1) ||
         (name == "tool_choice" && value == "none") || (name == "suffix" && value == "");
}

void set_response_format(Request& request, const Json& format) {
  const std::string& type = text_field(format, "type");
  const Json* details = find_field(format, "json_schema");
  const Json* schema = details != nullptr ? find_field(*details, "schema") : nullptr;
  if (type == "text") {
    request.json_schema = nullptr;
  } else if (type == "json_object") {
    set_field(request, "json_schema", {{"type", "object"}});
  } else if (type == "json_schema" && schema != nullptr) {
    set_field(request, "json_schema", *schema);
  } else {
    fail("expected the type text, json_object, or json_schema with a schema, but found {}", excerpt(format));
  }
}

void set_body_field(Request& request, bool is_chat, const std::string& name, const Json& value) {
  if (value.is_null() || std::ranges::find(not_settings, name) != not_settings.end()) return;
  if (name == "n" || name == "max_completion_tokens") {
    set_field(request, name == "n" ? "samples" : "max_tokens", value);
  } else if (is_chat && name == "logprobs" && value.is_boolean()) {
    if (value == true && !request.logprobs) request.logprobs = 0;
  } else if (is_chat && name == "top_logprobs") {
    set_field(request, "logprobs", value);
  } else if (name == "response_format") {
    in_context(name, [&] { set_response_format(request, value); });
  } else if (name == "chat_template_kwargs" && value.size() == 1 && value.contains("enable_thinking")) {
    request.prompt.think = value["enable_thinking"] == true;
  } else if (!set_field(request, name, value) && !asks_nothing(name, value)) {
    fail("{} is not supported; leave it out", excerpt(name));
  }
}

// Text, token ids, or a list of either.
std::vector<Request> completion_requests(const Json& prompt, Request request) {
  request.prompt.raw = true;
  request.prompt.system.reset();
  const bool several = prompt.is_array() && !prompt.empty() && !prompt.front().is_number();
  if (several && prompt.size() * request.samples > max_choices)
    fail("asks for more than the limit of {} choices", with_commas(max_choices));
  std::vector<Request> requests;
  for (const Json& one : several ? prompt : Json::array({prompt})) {
    auto& content = requests.emplace_back(request).prompt.content;
    if (one.is_string()) {
      content = one.get<std::string>();
    } else {
      content = parse_token_ids(one);
    }
  }
  return requests;
}

Json chat_token(const Tokenizer& tokenizer, TokenId id, double logprob) {
  const std::string_view bytes = tokenizer.bytes(id);
  return {{"token", show_stray_bytes(bytes)},
          {"logprob", logprob},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

std::span<const Result::Alternative> alternatives(const Result& result, size_t index) {
  return index < result.top_logprobs.size() ? result.top_logprobs[index]
                                            : std::span<const Result::Alternative>();
}

Json chat_logprobs(const Tokenizer& tokenizer, const Result& result) {
  Json content = Json::array();
  for (size_t i = 0; i < result.logprobs.size(); ++i) {
    Json token = chat_token(tokenizer, result.token_ids[i], result.logprobs[i]);
    Json& top = token["top_logprobs"] = Json::array();
    for (const auto [id, logprob] : alternatives(result, i))
      top.push_back(chat_token(tokenizer, id, logprob));
    content.push_back(std::move(token));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

Json completion_logprobs(const Tokenizer& tokenizer, const Result& result) {
  Json tokens = Json::array();
  Json tops = Json::array();
  Json offsets = Json::array();
  size_t characters = 0;
  for (size_t i = 0; i < result.logprobs.size(); ++i) {
    const std::string_view bytes = tokenizer.bytes(result.token_ids[i]);
    tokens.push_back(show_stray_bytes(bytes));
    offsets.push_back(characters);
    characters +=
        static_cast<size_t>(std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; }));
    Json& top = tops.emplace_back(Json::object());
    for (const auto [id, logprob] : alternatives(result, i))
      top.emplace(show_stray_bytes(tokenizer.bytes(id)), logprob);
  }
  return {{"tokens", tokens},
          {"token_logprobs", result.logprobs},
          {"top_logprobs", tops},
          {"text_offset", offsets}};
}

Json choice(const Tokenizer& tokenizer, bool is_chat, size_t index, const Answer& answer) {
  const Result& result = answer.result();
  Json entry{{"index", index}};
  if (is_chat) {
    entry["message"] = {{"role", "assistant"}, {"content", result.text}, {"refusal", nullptr}};
  } else {
    entry["text"] = result.text;
  }
  entry["logprobs"] = nullptr;
  if (answer.plan().request.logprobs)
    entry["logprobs"] = (is_chat ? chat_logprobs : completion_logprobs)(tokenizer, result);
  entry["finish_reason"] = result.stopped ? "stop" : "length";
  return entry;
}

}  // namespace

bool is_line(const Json& fields) {
  return fields.contains("custom_id") && (fields.contains("url") || fields.contains("body")) &&
         !fields.contains("prompt") && !fields.contains("prompt_ids") && !fields.contains("messages");
}

Json identify(const InputRow& row) {
  return {{"id", fmt::format("batch_req_{}", row.number)}, {"custom_id", row.fields["custom_id"]}};
}

Call parse(const Json& fields, const Request& defaults) {
  const std::string& url = text_field(fields, "url");
  Call call{.is_chat = url.ends_with("/chat/completions"), .model = "attn-run"};
  if (!url.ends_with("/completions"))
    fail("url: expected /v1/chat/completions or /v1/completions, but found {}", excerpt(url));
  const Json* body = find_field(fields, "body");
  const char* content_name = call.is_chat ? "messages" : "prompt";
  const Json* content = body != nullptr ? find_field(*body, content_name) : nullptr;
  if (content == nullptr) fail("body: expected an object with {}", content_name);

  in_context("body", [&] {
    if (find_field(*body, "model") != nullptr) call.model = text_field(*body, "model");
    Request request = defaults;
    for (const auto& [name, value] : body->items()) set_body_field(request, call.is_chat, name, value);
    if (call.is_chat) {
      request.prompt.content = parse_messages(*content);
      call.requests.push_back(std::move(request));
    } else {
      call.requests = in_context("prompt", [&] { return completion_requests(*content, request); });
    }
  });
  return call;
}

Json response(const Model& model, uint64_t number, bool is_chat, const std::string& model_name,
              std::span<const std::unique_ptr<Answer>> answers) {
  Json choices = Json::array();
  TokenCount tokens;
  for (const auto& answer : answers) {
    const Plan& plan = answer->plan();
    const bool first_of_its_prompt = choices.size() % plan.request.samples == 0;
    tokens += {first_of_its_prompt ? plan.prompt.ids.size() : 0, answer->result().token_ids.size()};
    choices.push_back(choice(model.tokenizer, is_chat, choices.size(), *answer));
  }
  // No clock and no random id: the same command gives the same bytes.
  Json body{{"id", fmt::format("{}-{}", is_chat ? "chatcmpl" : "cmpl", number)},
            {"object", is_chat ? "chat.completion" : "text_completion"},
            {"created", 0},
            {"model", model_name},
            {"choices", std::move(choices)},
            {"usage",
             {{"prompt_tokens", tokens.prompt},
              {"completion_tokens", tokens.output},
              {"total_tokens", tokens.prompt + tokens.output}}}};
  return {{"response",
           {{"status_code", 200}, {"request_id", fmt::format("req_{}", number)}, {"body", std::move(body)}}},
          {"error", nullptr}};
}

Json failure(const std::string& message) {
  return {{"error", {{"code", "invalid_request"}, {"message", message}}}, {"response", nullptr}};
}

}  // namespace attn_run::batch::openai
