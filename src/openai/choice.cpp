#include "choice.h"

#include <algorithm>
#include <utility>

#include "attn_run/base/utf8.h"

namespace attn_run::openai {
namespace {

size_t count_characters(std::string_view bytes) {
  return static_cast<size_t>(std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; }));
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

Json no_tokens() {
  return {{"tokens", Json::array()},
          {"token_logprobs", Json::array()},
          {"top_logprobs", Json::array()},
          {"text_offset", Json::array()}};
}

}  // namespace

Choice::Choice(const Form& form, const Stamp& stamp, const Answer& answer, size_t index)
    : form_(form),
      answer_(answer),
      tokenizer_(answer.plan().model->tokenizer),
      call_prefix_(fmt::format("call_{}_{}_", stamp.number, index)),
      reader_(form.tools) {}

Choice::Part Choice::take(const Result& piece, bool is_last) {
  const Request& request = answer_.plan().request;
  const bool lists_tokens = request.logprobs && form_.endpoint == Endpoint::completions;
  Part part;
  if (request.logprobs) part.logprobs = lists_tokens ? no_tokens() : chat_logprobs(tokenizer_, piece);
  if (!std::exchange(has_begun_, true) && request.echo) echo(part);
  if (lists_tokens) list_tokens(piece, part.logprobs);

  const CallReader::Found found = reader_.read(piece.text, is_last);
  part.text += found.content;
  for (const ToolCall& call : found.calls) {
    part.calls.push_back({{"id", call_prefix_ + std::to_string(calls_++)},
                          {"type", "function"},
                          {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  if (is_last) part.finish_reason = !piece.stopped ? "length" : calls_ > 0 ? "tool_calls" : "stop";
  return part;
}

void Choice::echo(Part& part) {
  const Plan& plan = answer_.plan();
  const std::vector<TokenId>& ids = plan.prompt.ids;
  const auto* typed = std::get_if<std::string>(&plan.request.prompt.content);
  part.text = typed != nullptr ? *typed : tokenizer_.decode(ids);
  if (!plan.request.logprobs) return;

  // Nothing comes before the first token, so it has no probability.
  const std::string_view first = tokenizer_.bytes(ids.front());
  part.logprobs["tokens"].push_back(show_stray_bytes(first));
  part.logprobs["token_logprobs"].push_back(nullptr);
  part.logprobs["top_logprobs"].push_back(nullptr);
  part.logprobs["text_offset"].push_back(0);
  list_tokens(answer_.echo(), part.logprobs);

  // Offsets count back from the end, since a BOS token or a space may have been put before the text.
  const size_t total = count_characters(part.text);
  for (Json& offset : std::span(part.logprobs["text_offset"].get_ref<Json::array_t&>()).subspan(1))
    offset = total - std::min(total, characters_ - offset.get<size_t>());
  characters_ = total;
}

void Choice::list_tokens(const Result& result, Json& logprobs) {
  for (size_t i = 0; i < result.logprobs.size(); ++i) {
    const std::string_view bytes = tokenizer_.bytes(result.token_ids[i]);
    Json top = Json::object();
    for (const auto [id, logprob] : alternatives(result, i))
      top.emplace(show_stray_bytes(tokenizer_.bytes(id)), logprob);
    top.emplace(show_stray_bytes(bytes), result.logprobs[i]);
    logprobs["tokens"].push_back(show_stray_bytes(bytes));
    logprobs["token_logprobs"].push_back(result.logprobs[i]);
    logprobs["top_logprobs"].push_back(std::move(top));
    logprobs["text_offset"].push_back(characters_);
    characters_ += count_characters(bytes);
  }
}

Usage::Usage(const Form& form, Answers answers) {
  for (size_t index = 0; index < answers.size(); ++index) {
    if (index % form.choices_per_prompt == 0) prompt += answers[index]->plan().prompt.ids.size();
    output += answers[index]->result().token_ids.size();
  }
}

}  // namespace attn_run::openai
