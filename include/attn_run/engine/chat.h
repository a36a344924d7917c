// What a conversation remembers, and how it is answered. Nothing here reads or prints.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "attn_run/engine/engine.h"

namespace attn_run {

// The turns so far: messages for a chat model, and else one running text. A turn is a user's message with all
// that follows it up to the next.
class History {
 public:
  explicit History(bool is_chat) : is_chat_(is_chat) {}
  explicit History(const Messages& messages) : is_chat_(true), messages_(*messages) {}

  void add(std::string_view role, const std::string& text);
  size_t turns() const;
  bool awaits_answer() const;

  // Without its oldest turns. System messages always stay.
  History without_first(size_t turns) const;

  decltype(PromptSpec::content) prompt() const;

 private:
  bool is_chat_;
  Json messages_ = Json::array();
};

// Each turn is submitted whole, and the engine's prefix cache spares the prefill of the turns before.
class Chat {
 public:
  // A turn whose answer has been submitted. The chat is unchanged until it is given to `remember`.
  struct Turn {
    History history;     // up to the user's message
    size_t dropped = 0;  // old turns that made room for it
    std::shared_ptr<Answer> answer;
  };

  // The request's prompt, if it has one, is the start of the conversation. The engine must outlive it.
  Chat(Engine& engine, Request request);

  // The turn that the request's prompt leaves unanswered, if it does.
  std::optional<Turn> opening_turn() const;
  Turn next_turn(const std::string& text) const;

  void remember(Turn turn, const std::string& answer);
  void clear() { history_ = blank(); }

 private:
  History blank() const;
  size_t turns_to_drop(const History& history) const;
  Turn start(const History& history) const;

  Engine& engine_;
  Request request_;
  History history_;
};

}  // namespace attn_run
