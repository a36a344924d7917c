// A body's fields as a Request. Clients send many fields that we lack, mostly at values that ask for nothing.
// Those pass. One that would change the text is refused by name, since to ignore it would be a wrong answer.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "attn_run/base/json_object.h"
#include "attn_run/openai/openai.h"
#include "responses_api.h"
#include "tools.h"

namespace attn_run::openai {
namespace {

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
  if (name == "typical_p") return value == 1;
  if (name == "skip_special_tokens" || name == "spaces_between_special_tokens") return value == true;
  if (name == "verbosity") return value == "medium";
  if (name == "chat_template_kwargs" || name == "extra_body") return value.empty();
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
    in_context(
        name, [&] { set_response_format(request, value); }, name);
  } else if (name == "chat_template_kwargs" && value.size() == 1 && value.contains("enable_thinking")) {
    request.prompt.think = value["enable_thinking"] == true;
  } else if (name == "continue_final_message" && value.is_boolean()) {
    request.prompt.continue_final_message = value == true;
  } else if (name == "add_generation_prompt" && value == true) {
    request.prompt.continue_final_message = false;
  } else if (name == "reasoning_effort" && value == "none") {
    request.prompt.think = false;
  } else {
    return std::ranges::count(not_settings, name) > 0 || set_field(request, name, value);
  }
  return true;
}

Request body_request(bool is_chat, const Json& body, Request request) {
  request.partial_json = true;
  std::vector<std::string> lacking;
  for (const auto& [name, value] : body.items()) {
    const bool is_read_apart = is_chat ? name == "tools" || name == "tool_choice" : name == "echo";
    if (!value.is_null() && !is_read_apart && !set_body_field(request, name, value)) lacking.push_back(name);
  }
  for (const std::string& name : lacking) {
    if (!asks_nothing(name, body, request))
      throw Error(excerpt(name) + " is not supported; leave it out", Error::Kind::failure, name);
  }
  // It replaces max_tokens, wherever the two stand.
  set_field(request, "max_tokens", body.value("max_completion_tokens", Json()));
  return request;
}

// OpenAI samples unless it is told not to, and at temperature 0 gives the same choice n times.
void allow_several_choices(Request& request, const GenerationDefaults& suggested) {
  if (request.samples == 1 || request.beams > 1U) return;
  if (!request.temperature) request.temperature = suggested.temperature > 0 ? suggested.temperature : 1;
  if (request.temperature == 0) request.samples = 1;
}

bool is_list_of_prompts(const Json& prompt) {
  return prompt.is_array() && !prompt.empty() && !prompt.front().is_number();
}

// Text, token ids, or a list of either.
std::vector<Request> completion_requests(const Json& prompt, Request request) {
  request.prompt.raw = true;
  request.prompt.system.reset();
  std::vector<Request> requests;
  for (const Json& one : is_list_of_prompts(prompt) ? prompt : Json::array({prompt})) {
    auto& content = requests.emplace_back(request).prompt.content;
    if (one.is_string()) {
      content = one.get<std::string>();
    } else {
      content = parse_token_ids(one);
    }
  }
  return requests;
}

Call parse_completion(bool is_chat, const Json& body, const Request& defaults, const Model& model,
                      size_t max_choices) {
  const char* content_name = is_chat ? "messages" : "prompt";
  const Json* content = find_field(body, content_name);
  if (content == nullptr)
    throw Error(fmt::format("expected an object with {}", content_name), Error::Kind::failure, content_name);
  const JsonObject fields(body);
  Call call{{is_chat ? Endpoint::chat : Endpoint::completions, fields.get<std::string>("model", "attn-run")}};
  if (const auto options = fields.child("stream_options"))
    call.form.streams_usage = options->get("include_usage", false);
  Request request = body_request(is_chat, body, defaults);
  call.form.choices_per_prompt = request.samples;
  if (request.samples * (!is_chat && is_list_of_prompts(*content) ? content->size() : 1) > max_choices)
    fail("asks for more than the limit of {} choices", with_commas(max_choices));
  allow_several_choices(request, model.defaults);
  if (is_chat) {
    request.prompt.content = parse_messages(*content);
    call.form.tools = offer_tools(body, model, request);
    call.requests.push_back(std::move(request));
  } else {
    request.echo = fields.get("echo", false);
    call.requests = in_context(
        "prompt", [&] { return completion_requests(*content, request); }, "prompt");
  }
  return call;
}

}  // namespace

Call parse(Endpoint endpoint, const Json& body, const Request& defaults, const Model& model,
           size_t max_choices) {
  if (endpoint != Endpoint::responses)
    return parse_completion(endpoint == Endpoint::chat, body, defaults, model, max_choices);
  Call call = parse_completion(true, responses_api::as_chat(body), defaults, model, max_choices);
  call.form.endpoint = endpoint;
  call.form.repeated = std::make_shared<const Json>(responses_api::repeated_settings(body));
  return call;
}

void plan_choices(Call call, const Planner& planner, uint64_t seed, const StartChoice& start) {
  size_t index = 0;
  for (Request& request : call.requests) {
    const uint64_t own = request.seed.value_or(seed);
    const uint64_t request_seed = index == 0 ? own : derive_seed(~own, index);
    const std::shared_ptr<const Plan> plan = planner.plan(std::move(request));
    for (size_t sample = 0; sample < call.form.choices_per_prompt; ++sample, ++index)
      start(plan, request_seed, sample);
  }
}

}  // namespace attn_run::openai
