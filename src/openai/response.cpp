// Completions and chat completions, whole and in chunks.
#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/openai/stream.h"
#include "choice.h"
#include "responses_api.h"

namespace attn_run::openai {
namespace {

Json envelope(const Form& form, const Stamp& stamp, std::string_view chat_object, Json choices) {
  const bool is_chat = form.endpoint == Endpoint::chat;
  return {{"id", fmt::format("{}-{}", is_chat ? "chatcmpl" : "cmpl", stamp.number)},
          {"object", is_chat ? chat_object : "text_completion"},
          {"created", stamp.created},
          {"model", form.model},
          {"choices", std::move(choices)}};
}

Json entry(size_t index, const char* name, Json content, Json logprobs = {}, Json finish_reason = {}) {
  return {{"index", index},
          {name, std::move(content)},
          {"logprobs", std::move(logprobs)},
          {"finish_reason", std::move(finish_reason)}};
}

Json chat_message(const Choice::Part& whole) {
  Json message{{"role", "assistant"}, {"content", whole.text}, {"refusal", nullptr}};
  if (whole.calls.empty()) return message;
  if (whole.text.empty()) message["content"] = nullptr;
  message["tool_calls"] = whole.calls;
  return message;
}

Json token_counts(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt},
          {"completion_tokens", usage.output},
          {"total_tokens", usage.prompt + usage.output}};
}

class Chunks final : public Stream {
 public:
  Chunks(const Form& form, const Stamp& stamp, Answers answers)
      : form_(form), stamp_(stamp), answers_(answers), open_(answers.size()) {
    for (const auto& answer : answers) choices_.emplace_back(form, stamp, *answer, choices_.size());
  }

  void add(size_t index, const Result& piece, bool is_last) override {
    if (form_.endpoint == Endpoint::chat) {
      add_deltas(index, piece, is_last);
    } else {
      Choice::Part part = choices_[index].take(piece, is_last);
      add_entry(entry(index, "text", part.text, std::move(part.logprobs), part.finish_reason));
    }
    if (!is_last || --open_ > 0) return;
    if (form_.streams_usage) add_chunk(Json::array(), token_counts({form_, answers_}));
    add_data("[DONE]");
  }

  void add_error(const Json& body) override { add_data(dump_json(body)); }

 private:
  void add_deltas(size_t index, const Result& piece, bool is_last) {
    Choice& choice = choices_[index];
    if (!choice.has_begun()) add_entry(entry(index, "delta", {{"role", "assistant"}, {"content", ""}}));
    size_t call_index = choice.calls_so_far();
    Choice::Part part = choice.take(piece, is_last);
    if (!part.text.empty() || (!part.logprobs.is_null() && !piece.logprobs.empty()))
      add_entry(entry(index, "delta", {{"content", part.text}}, std::move(part.logprobs)));
    for (Json& call : part.calls) {
      call["index"] = call_index++;
      add_entry(entry(index, "delta", {{"tool_calls", Json::array({call})}}));
    }
    if (is_last) add_entry(entry(index, "delta", Json::object(), nullptr, part.finish_reason));
  }

  void add_entry(Json one) { add_chunk(Json::array({std::move(one)}), nullptr); }

  void add_chunk(Json entries, Json usage) {
    Json chunk = envelope(form_, stamp_, "chat.completion.chunk", std::move(entries));
    if (form_.streams_usage) chunk["usage"] = std::move(usage);
    add_data(dump_json(chunk));
  }

  void add_data(std::string_view data) { events_ += fmt::format("data: {}\n\n", data); }

  const Form& form_;
  Stamp stamp_;
  Answers answers_;
  std::vector<Choice> choices_;
  size_t open_;
};

}  // namespace

Json response(const Form& form, const Stamp& stamp, Answers answers) {
  if (form.endpoint == Endpoint::responses) return responses_api::response(form, stamp, answers);
  const bool is_chat = form.endpoint == Endpoint::chat;
  Json entries = Json::array();
  for (size_t index = 0; index < answers.size(); ++index) {
    Choice::Part part = Choice(form, stamp, *answers[index], index).take_whole();
    entries.push_back(entry(index, is_chat ? "message" : "text",
                            is_chat ? chat_message(part) : Json(part.text), std::move(part.logprobs),
                            part.finish_reason));
  }
  Json whole = envelope(form, stamp, "chat.completion", std::move(entries));
  whole["usage"] = token_counts({form, answers});
  return whole;
}

std::unique_ptr<Stream> make_stream(const Form& form, const Stamp& stamp, Answers answers) {
  if (form.endpoint == Endpoint::responses) return responses_api::make_stream(form, stamp, answers);
  return std::make_unique<Chunks>(form, stamp, answers);
}

}  // namespace attn_run::openai
