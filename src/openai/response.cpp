#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/utf8.h"
#include "attn_run/openai/openai.h"

namespace attn_run::openai {
namespace {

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

}  // namespace

Json choice(const Form& form, const Plan& plan, size_t index, const Result& result) {
  Json entry{{"index", index}};
  if (form.is_chat) {
    entry["message"] = {{"role", "assistant"}, {"content", result.text}, {"refusal", nullptr}};
  } else {
    entry["text"] = result.text;
  }
  const auto logprobs = form.is_chat ? chat_logprobs : completion_logprobs;
  entry["logprobs"] = plan.request.logprobs ? logprobs(plan.model->tokenizer, result) : Json();
  entry["finish_reason"] = result.stopped ? "stop" : "length";
  return entry;
}

Json response(const Form& form, uint64_t number, std::span<const std::shared_ptr<Answer>> answers) {
  Json choices = Json::array();
  size_t prompt = 0;
  size_t output = 0;
  for (const auto& answer : answers) {
    if (choices.size() % form.choices_per_prompt == 0) prompt += answer->plan().prompt.ids.size();
    output += answer->result().token_ids.size();
    choices.push_back(choice(form, answer->plan(), choices.size(), answer->result()));
  }
  // No clock and no random id: the same request gives the same bytes.
  return {{"id", fmt::format("{}-{}", form.is_chat ? "chatcmpl" : "cmpl", number)},
          {"object", form.is_chat ? "chat.completion" : "text_completion"},
          {"created", 0},
          {"model", form.model},
          {"choices", std::move(choices)},
          {"usage",
           {{"prompt_tokens", prompt}, {"completion_tokens", output}, {"total_tokens", prompt + output}}}};
}

}  // namespace attn_run::openai
