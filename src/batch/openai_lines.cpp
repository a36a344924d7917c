#include "openai_lines.h"

#include "attn_run/base/exact_json.h"
#include "attn_run/base/json_object.h"
#include "meaning.h"

namespace attn_run::batch::envelope {

bool is_line(const Json& fields) {
  return fields.contains("custom_id") && (fields.contains("url") || fields.contains("body")) &&
         !fields.contains("prompt") && !fields.contains("prompt_ids") && !fields.contains("messages");
}

Json identify(const InputRow& row) {
  return {{"id", fmt::format("batch_req_{}", row.number)}, {"custom_id", row.fields["custom_id"]}};
}

openai::Call parse(const Json& fields, const Request& defaults, const Model& model) {
  using enum openai::Endpoint;
  const auto url = JsonObject(fields).need<std::string>("url");
  if (!url.ends_with("/completions") && !url.ends_with("/responses"))
    fail("url: expected /v1/chat/completions, /v1/completions or /v1/responses, but found {}", excerpt(url));
  const auto endpoint = url.ends_with("/responses")          ? responses
                        : url.ends_with("/chat/completions") ? chat
                                                             : completions;
  const Json body = fields.value("body", Json());
  return in_context("body", [&] { return openai::parse(endpoint, body, defaults, model); });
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
      const Json& top = logprobs["top_logprobs"][i];  // null for the first token of an echo
      if (!top.is_null() && !top.contains(logprobs["tokens"][i].get<std::string>())) return true;
    }
    return false;
  });
}

bool stands_with_limit(const Json& fields, const Json& result, std::optional<size_t> limit) {
  const Json& asked = fields.at("body");
  for (const char* name : {"max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    if (find_field(asked, name) != nullptr) return true;
  }
  // A result counts only the tokens of all its choices together.
  const Json& body = result.at("response").at("body");
  if (body.at("object") == "response")
    return (!limit || body.at("usage").at("output_tokens") < *limit) && body.at("status") == "completed";
  return (!limit || body.at("usage").at("completion_tokens") < *limit) &&
         std::ranges::all_of(body.at("choices"),
                             [](const Json& entry) { return entry.at("finish_reason") != "length"; });
}

Json success(uint64_t number, Json response) {
  return {
      {"response",
       {{"status_code", 200}, {"request_id", fmt::format("req_{}", number)}, {"body", std::move(response)}}},
      {"error", nullptr}};
}

Json failure(const std::string& message) {
  return {{"error", {{"code", "invalid_request"}, {"message", message}}}, {"response", nullptr}};
}

}  // namespace attn_run::batch::envelope
