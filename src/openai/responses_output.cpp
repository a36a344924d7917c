#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "choice.h"
#include "responses_api.h"

namespace attn_run::openai::responses_api {
namespace {

Json tokens_of(const Choice::Part& part) {
  return part.logprobs.is_null() ? Json::array() : part.logprobs["content"];
}

Json output_text(const std::string& text, Json tokens) {
  return {{"type", "output_text"},
          {"text", text},
          {"annotations", Json::array()},
          {"logprobs", std::move(tokens)}};
}

Json message_item(const Stamp& stamp, std::string_view status, Json content) {
  return {{"id", fmt::format("msg_{}", stamp.number)},
          {"type", "message"},
          {"status", status},
          {"role", "assistant"},
          {"content", std::move(content)}};
}

Json call_item(const Json& call) {
  return {{"id", "fc_" + call["id"].get<std::string>()},
          {"type", "function_call"},
          {"status", "completed"},
          {"call_id", call["id"]},
          {"name", call["function"]["name"]},
          {"arguments", call["function"]["arguments"]}};
}

Json response_in_progress(const Form& form, const Stamp& stamp) {
  Json begun{{"id", fmt::format("resp_{}", stamp.number)},
             {"object", "response"},
             {"created_at", stamp.created},
             {"status", "in_progress"},
             {"model", form.model},
             {"output", Json::array()},
             {"error", nullptr},
             {"incomplete_details", nullptr},
             {"usage", nullptr},
             {"store", false}};
  begun.update(*form.repeated);
  return begun;
}

// The text streams, as the first item. Calls follow it at the end, so the items are those of response().
class Events final : public Stream {
 public:
  Events(const Form& form, const Stamp& stamp, Answers answers)
      : form_(form), stamp_(stamp), answers_(answers), choice_(form, stamp, *answers.front(), 0) {
    add_event("response.created", {{"response", response_in_progress(form, stamp)}});
    add_event("response.in_progress", {{"response", response_in_progress(form, stamp)}});
  }

  void add(size_t /*index*/, const Result& piece, bool is_last) override {
    const Choice::Part part = choice_.take(piece, is_last);
    for (Json& token : tokens_of(part)) held_tokens_.push_back(std::move(token));
    if (!part.text.empty()) {
      open_message();
      add_text_event("response.output_text.delta",
                     {{"delta", part.text}, {"logprobs", std::exchange(held_tokens_, Json::array())}});
    }
    if (!is_last) return;
    const Json whole = responses_api::response(form_, stamp_, answers_);
    for (size_t index = 0; const Json& item : whole["output"]) {
      item["type"] == "message" ? close_message(item) : add_call(index, item);
      add_event("response.output_item.done", {{"output_index", index++}, {"item", item}});
    }
    // Even if its status is "incomplete": OpenAI's stream helper gives no result after any other event.
    add_event("response.completed", {{"response", whole}});
  }

  void add_error(const Json& body) override {
    const Json& error = body["error"];
    add_event("error", {{"code", error["code"]},
                        {"message", error["message"]},
                        {"param", error["param"]},
                        {"error", error}});
  }

 private:
  void open_message() {
    if (std::exchange(has_message_, true)) return;
    add_event("response.output_item.added",
              {{"output_index", 0}, {"item", message_item(stamp_, "in_progress", Json::array())}});
    add_text_event("response.content_part.added", {{"part", output_text("", Json::array())}});
  }

  void close_message(const Json& item) {
    open_message();
    const Json& part = item["content"][0];
    add_text_event("response.output_text.done", {{"text", part["text"]}, {"logprobs", part["logprobs"]}});
    add_text_event("response.content_part.done", {{"part", part}});
  }

  void add_call(size_t index, const Json& item) {
    Json begun = item;
    begun.update({{"status", "in_progress"}, {"arguments", ""}});
    add_event("response.output_item.added", {{"output_index", index}, {"item", std::move(begun)}});
    add_event("response.function_call_arguments.delta",
              {{"item_id", item["id"]}, {"output_index", index}, {"delta", item["arguments"]}});
    add_event("response.function_call_arguments.done", {{"item_id", item["id"]},
                                                        {"output_index", index},
                                                        {"name", item["name"]},
                                                        {"arguments", item["arguments"]}});
  }

  void add_text_event(std::string_view type, Json members) {
    members.update(
        {{"item_id", fmt::format("msg_{}", stamp_.number)}, {"output_index", 0}, {"content_index", 0}});
    add_event(type, members);
  }

  void add_event(std::string_view type, const Json& members) {
    Json event{{"type", type}, {"sequence_number", count_++}};
    event.update(members);
    events_ += fmt::format("event: {}\ndata: {}\n\n", type, dump_json(event));
  }

  const Form& form_;
  Stamp stamp_;
  Answers answers_;
  Choice choice_;
  Json held_tokens_ = Json::array();  // whose text has not come yet
  bool has_message_ = false;
  size_t count_ = 0;
};

}  // namespace

Json response(const Form& form, const Stamp& stamp, Answers answers) {
  const Choice::Part part = Choice(form, stamp, *answers.front(), 0).take_whole();
  const bool is_cut = part.finish_reason == "length";
  const std::string_view status = is_cut ? "incomplete" : "completed";
  Json whole = response_in_progress(form, stamp);
  whole["status"] = status;
  if (is_cut) whole["incomplete_details"]["reason"] = "max_output_tokens";
  if (!part.text.empty() || part.calls.empty())
    whole["output"].push_back(
        message_item(stamp, status, Json::array({output_text(part.text, tokens_of(part))})));
  for (const Json& call : part.calls) whole["output"].push_back(call_item(call));
  // What the prefix cache saved is not told, since it would show one client what others have asked.
  const Usage usage(form, answers);
  whole["usage"] = {{"input_tokens", usage.prompt},
                    {"input_tokens_details", {{"cached_tokens", 0}, {"cache_write_tokens", 0}}},
                    {"output_tokens", usage.output},
                    {"output_tokens_details", {{"reasoning_tokens", 0}}},
                    {"total_tokens", usage.prompt + usage.output}};
  return whole;
}

std::unique_ptr<Stream> make_stream(const Form& form, const Stamp& stamp, Answers answers) {
  return std::make_unique<Events>(form, stamp, answers);
}

}  // namespace attn_run::openai::responses_api
