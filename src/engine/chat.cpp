#include "attn_run/engine/chat.h"

#include <algorithm>
#include <variant>

#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

bool starts_turn(const Json& message) { return message["role"] == "user"; }

}  // namespace

void History::add(std::string_view role, const std::string& text) {
  messages_.push_back({{"role", role}, {"content", text}});
}

size_t History::turns() const {
  return static_cast<size_t>(std::count_if(messages_.begin(), messages_.end(), starts_turn));
}

bool History::awaits_answer() const { return !messages_.empty() && starts_turn(messages_.back()); }

History History::without_first(size_t turns) const {
  History rest(is_chat_);
  size_t begun = 0;
  for (const Json& message : messages_) {
    if (starts_turn(message)) ++begun;
    const bool instructs = message["role"] == "system" || message["role"] == "developer";
    if (turns == 0 || begun > turns || instructs) rest.messages_.push_back(message);
  }
  return rest;
}

decltype(PromptSpec::content) History::prompt() const {
  if (is_chat_) return parse_messages(messages_);
  std::string text;
  for (const Json& message : messages_) {
    if (!text.empty() && starts_turn(message)) text += '\n';
    text += message["content"].get_ref<const std::string&>();
  }
  return text;
}

Chat::Chat(Engine& engine, Request request)
    : engine_(engine), request_(std::move(request)), history_(blank()) {
  check_is_decoder(engine.model(), "a conversation needs");
  const auto content = std::exchange(request_.prompt.content, {});
  if (std::holds_alternative<std::vector<TokenId>>(content))
    fail_usage("a conversation cannot start from ids");
  if (const auto* text = std::get_if<std::string>(&content)) history_.add("user", *text);
  if (const auto* messages = std::get_if<Messages>(&content)) history_ = History(*messages);
}

std::optional<Chat::Turn> Chat::opening_turn() const {
  return history_.awaits_answer() ? std::optional(start(history_)) : std::nullopt;
}

Chat::Turn Chat::next_turn(const std::string& text) const {
  check_utf8(text);
  History longer = history_;
  longer.add("user", text);
  return start(longer);
}

void Chat::remember(Turn turn, const std::string& answer) {
  turn.history.add("assistant", answer);
  history_ = std::move(turn.history);
}

History Chat::blank() const {
  return History(!engine_.model().prompts.format().chat_template.empty() && !request_.prompt.raw);
}

// Dropping a turn moves all later tokens, which must then be prefilled again. So once the context is full, a
// quarter of it is freed, to last for some turns; the latest answered turn goes only if it has to.
size_t Chat::turns_to_drop(const History& history) const {
  const auto tokens_without = [&](size_t turns) {
    PromptSpec spec = request_.prompt;
    spec.content = history.without_first(turns).prompt();
    return engine_.model().prompts.build(spec).ids.size();
  };
  const size_t context = engine_.model().config().context;
  const size_t limit = context - std::min(request_.max_tokens.value_or(context / 4), context / 2);
  const size_t answered = history.turns() - 1;
  if (answered == 0 || tokens_without(0) <= limit) return 0;
  if (tokens_without(answered - 1) > limit) return answered;
  size_t too_few = 0;
  size_t enough = answered - 1;
  while (enough - too_few > 1) {
    const size_t middle = (too_few + enough) / 2;
    (tokens_without(middle) <= limit - limit / 4 ? enough : too_few) = middle;
  }
  return enough;
}

Chat::Turn Chat::start(const History& history) const {
  const size_t dropped = turns_to_drop(history);
  History kept = history.without_first(dropped);
  Request request = request_;
  request.prompt.content = kept.prompt();
  return {std::move(kept), dropped, engine_.submit(engine_.plan(std::move(request)))};
}

}  // namespace attn_run
