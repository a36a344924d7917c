#include "openai.h"

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/utf8.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch::openai {
namespace {

constexpr size_t max_choices = 65536;

// Read apart from the settings, or of no effect on the text.
constexpr auto not_settings = std::to_array<std::string_view>(
    {"model", "messages", "prompt", "user", "metadata", "store", "service_tier", "safety_identifier",
     "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prediction", "stream_options",
     "parallel_tool_calls"});

// Whether a field that we lack asks for nothing, as it stands in this body.
bool asks_nothing(const std::string& name, const Json& body, const Request& request) {
  const Json& value = body[name];
  if (value == false || value == Json::array()) return true;
  if (name == "best_of") return value.is_number() && value <= request.samples;
  if (name == "tools") return body.value("tool_choice", Json()) == "none";
  if (name == "functions") return body.value("function_call", Json()) == "none";
  if (name == "tool_choice" || name == "function_call") return value == "none" || value == "auto";
  if (name == "modalities") return value == Json::array({"text"});
  if (name == "verbosity") return value == "medium";
  if (name == "chat_template_kwargs") return value.empty();
  return name == "suffix" && value == "";
}

void set_response_format(Request& request, const Json& format) {
  const auto type = JsonObject(format).need<std::string>("type");
  const Json* details = find_field(format, "json_schema");
  const Json* schema = details != nullptr ? find_field(*details, "schema") : nullptr;
  if (type == "text") {
    request.json_schema = nullptr;
  } else if (type == "json_object" || (type == "json_schema" && details != nullptr)) {
    const bool has_schema = type == "json_schema" && schema != nullptr;
    // A schema beside the name, and not under "schema", would be ignored.
    if (!has_schema && type == "json_schema" &&
        (details->contains("type") || details->contains("properties")))
      fail(R"(expected the schema under "json_schema": {{"schema": ...}}, but found {})", excerpt(format));
    set_field(request, "json_schema", has_schema ? *schema : Json{{"type", "object"}});
  } else {
    fail("expected the type text, json_object, or json_schema with a schema, but found {}", excerpt(format));
  }
}

void set_seed(Request& request, const Json& seed) {
  if (!seed.is_number_integer() || seed.is_number_unsigned()) {
    set_field(request, "seed", seed);
  } else if (seed != -1) {  // which other servers take for no seed
    request.seed = static_cast<uint64_t>(seed.get<int64_t>());
  }
}

// Returns whether it is a field that we have.
bool set_body_field(Request& request, const std::string& name, const Json& value) {
  if (name == "n" || name == "max_completion_tokens" || name == "top_logprobs") {
    set_field(request, name == "n" ? "samples" : name == "top_logprobs" ? "logprobs" : "max_tokens", value);
  } else if (name == "logprobs" && value.is_boolean()) {
    if (value == true && !request.logprobs) request.logprobs = 0;
  } else if (name == "seed") {
    set_seed(request, value);
  } else if (name == "top_k" && value == -1 && !value.is_number_unsigned()) {
    request.top_k = 0;
  } else if (name == "stop") {
    Json stops = value.is_array() ? value : Json::array({value});
    std::erase(stops.get_ref<Json::array_t&>(), "");
    set_field(request, name, stops);
  } else if (name == "response_format") {
    in_context(name, [&] { set_response_format(request, value); });
  } else if (name == "chat_template_kwargs" && value.size() == 1 && value.contains("enable_thinking")) {
    request.prompt.think = value["enable_thinking"] == true;
  } else if (name == "continue_final_message" && value.is_boolean()) {
    request.prompt.continue_final_message = value == true;
  } else if (name == "reasoning_effort" && value == "none") {
    request.prompt.think = false;
  } else {
    return std::ranges::count(not_settings, name) > 0 || set_field(request, name, value);
  }
  return true;
}

Request body_request(const Json& body, Request request) {
  request.partial_json = true;
  std::vector<std::string> lacking;
  for (const auto& [name, value] : body.items()) {
    if (!value.is_null() && !set_body_field(request, name, value)) lacking.push_back(name);
  }
  for (const std::string& name : lacking) {
    if (!asks_nothing(name, body, request)) fail("{} is not supported; leave it out", excerpt(name));
  }
  // It replaces max_tokens, wherever the two stand.
  set_field(request, "max_tokens", body.value("max_completion_tokens", Json()));
  return request;
}

// OpenAI samples unless it is told not to, and at temperature 0 gives the same choice n times.
void allow_several_choices(Request& request, const GenerationDefaults& suggested) {
  if (request.samples == 1) return;
  if (!request.temperature) request.temperature = suggested.temperature > 0 ? suggested.temperature : 1;
  if (request.temperature == 0) request.samples = 1;
}

// Text, token ids, or a list of either.
std::vector<Request> completion_requests(const Json& prompt, Request request, size_t choices) {
  request.prompt.raw = true;
  request.prompt.system.reset();
  const bool several = prompt.is_array() && !prompt.empty() && !prompt.front().is_number();
  if (several && prompt.size() * choices > max_choices)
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
    top.emplace(show_stray_bytes(bytes), result.logprobs[i]);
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

Call parse(const Json& fields, const Request& defaults, const GenerationDefaults& suggested) {
  const auto url = JsonObject(fields).need<std::string>("url");
  Call call{{.is_chat = url.ends_with("/chat/completions"), .model = "attn-run"}};
  if (!url.ends_with("/completions"))
    fail("url: expected /v1/chat/completions or /v1/completions, but found {}", excerpt(url));
  const Json* body = find_field(fields, "body");
  const char* content_name = call.form.is_chat ? "messages" : "prompt";
  const Json* content = body != nullptr ? find_field(*body, content_name) : nullptr;
  if (content == nullptr) fail("body: expected an object with {}", content_name);

  in_context("body", [&] {
    if (find_field(*body, "model") != nullptr) call.form.model = JsonObject(*body).need<std::string>("model");
    Request request = body_request(*body, defaults);
    const size_t choices = call.form.choices_per_prompt = request.samples;
    allow_several_choices(request, suggested);
    if (call.form.is_chat) {
      request.prompt.content = parse_messages(*content);
      call.requests.push_back(std::move(request));
    } else {
      call.requests = in_context("prompt", [&] { return completion_requests(*content, request, choices); });
    }
  });
  return call;
}

std::string_view new_meaning(const Model& model, const Json& fields) {
  const Json* body = find_field(fields, "body");
  if (body == nullptr) return "";
  const Json* limit = find_field(*body, "max_tokens");
  const Json* newer = find_field(*body, "max_completion_tokens");
  if (limit != nullptr && newer != nullptr && *limit != *newer &&
      std::distance(body->begin(), body->find("max_tokens")) >
          std::distance(body->begin(), body->find("max_completion_tokens")))
    return meaning::body_fields;
  const Json* messages = find_field(*body, "messages");
  return messages != nullptr ? meaning::of_messages(model, *messages) : "";
}

bool lacks_sampled_token(std::string_view line) {
  if (line.find(R"("token_logprobs":)") == line.npos) return false;
  Json result = parse_exact_json(line);
  return std::ranges::any_of(result["response"]["body"]["choices"], [](Json& entry) {
    Json& logprobs = entry["logprobs"];
    for (size_t i = 0; i < logprobs["tokens"].size(); ++i) {
      if (!logprobs["top_logprobs"][i].contains(logprobs["tokens"][i].get<std::string>())) return true;
    }
    return false;
  });
}

bool stands_with_limit(const Json& fields, const Json& result, std::optional<size_t> limit) {
  const Json& asked = fields.at("body");
  if (find_field(asked, "max_tokens") != nullptr || find_field(asked, "max_completion_tokens") != nullptr)
    return true;
  // A result counts only the tokens of all its choices together.
  const Json& body = result.at("response").at("body");
  return (!limit || body.at("usage").at("completion_tokens") < *limit) &&
         std::ranges::all_of(body.at("choices"),
                             [](const Json& entry) { return entry.at("finish_reason") == "stop"; });
}

Json response(const Model& model, uint64_t number, const Form& form,
              std::span<const std::unique_ptr<Answer>> answers) {
  const bool is_chat = form.is_chat;
  Json choices = Json::array();
  TokenCount tokens;
  for (const auto& answer : answers) {
    const Plan& plan = answer->plan();
    const bool first_of_its_prompt = choices.size() % form.choices_per_prompt == 0;
    tokens += {first_of_its_prompt ? plan.prompt.ids.size() : 0, answer->result().token_ids.size()};
    choices.push_back(choice(model.tokenizer, is_chat, choices.size(), *answer));
  }
  // No clock and no random id: the same command gives the same bytes.
  Json body{{"id", fmt::format("{}-{}", is_chat ? "chatcmpl" : "cmpl", number)},
            {"object", is_chat ? "chat.completion" : "text_completion"},
            {"created", 0},
            {"model", form.model},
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
