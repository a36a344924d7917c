#include "conversation.h"

#include <iostream>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "request_options.h"

namespace attn_run {
namespace {

// The turns so far: messages for a chat model, and else one running text.
class History {
 public:
  explicit History(bool is_chat) : is_chat_(is_chat) {}
  explicit History(const Messages& messages) : is_chat_(true), messages_(*messages) {}

  void add(std::string_view role, const std::string& text) {
    messages_.push_back({{"role", role}, {"content", text}});
  }

  bool awaits_answer() const { return !messages_.empty() && messages_.back()["role"] == "user"; }

  decltype(PromptSpec::content) prompt() const {
    if (is_chat_) return parse_messages(messages_);
    std::string text;
    for (const Json& message : messages_) {
      if (!text.empty() && message["role"] == "user") text += '\n';
      text += message["content"].get_ref<const std::string&>();
    }
    return text;
  }

 private:
  bool is_chat_;
  Json messages_ = Json::array();
};

// One runner serves every turn, so its cache spares the turns before.
class Conversation {
 public:
  Conversation(const Engine& engine, Request request, AnswerPrinter::Form form)
      : model_(engine.model),
        planner_(model_),
        options_(engine.options),
        runner_(std::in_place, model_.weights, options_),
        request_(std::move(request)),
        form_(form),
        history_(blank()) {}

  void open(const decltype(PromptSpec::content)& content) {
    if (std::holds_alternative<std::vector<TokenId>>(content))
      fail_usage("a conversation cannot start from ids");
    if (const auto* text = std::get_if<std::string>(&content)) history_.add("user", *text);
    if (const auto* messages = std::get_if<Messages>(&content)) history_ = History(*messages);
    if (history_.awaits_answer()) history_.add("assistant", answer(history_));
  }

  // A turn that fails leaves no trace.
  void say(const std::string& line) {
    check_utf8(line);
    History longer = history_;
    longer.add("user", line);
    longer.add("assistant", answer(longer));
    history_ = std::move(longer);
  }

  void clear() { history_ = blank(); }

 private:
  History blank() const {
    return History(!model_.prompts.format().chat_template.empty() && !request_.prompt.raw);
  }

  std::string answer(const History& history) {
    request_.prompt.content = history.prompt();
    AnswerPrinter printer(form_);
    const auto plan = planner_.plan(request_);
    if (std::exchange(is_first_answer_, false)) warn_of_idle_filter(*plan);
    // A step that fails leaves its job in the runner.
    if (runner_->unfinished() > 0) runner_.emplace(model_.weights, options_);
    const auto reply = Answer::make(model_, plan, request_.seed.value_or(0), 0);
    while (!reply->advance(*runner_)) {
      runner_->step();
      printer.follow(*reply);
    }
    printer.finish(*reply);
    printer.report_stats();
    return reply->result().text;
  }

  const Model& model_;
  Planner planner_;
  RunnerOptions options_;
  std::optional<Runner> runner_;
  Request request_;
  AnswerPrinter::Form form_;
  History history_;
  bool is_first_answer_ = true;
};

// The next line that is not empty.
std::optional<std::string> read_line(bool invite) {
  std::string line;
  while (line.empty()) {
    if (invite) std::cerr << "> ";
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.ends_with('\r')) line.pop_back();
  }
  return std::string(without_bom(line));
}

}  // namespace

void converse(const Engine& engine, const Request& request, AnswerPrinter::Form form) {
  Conversation conversation(engine, request, form);
  const bool with_person = is_terminal(Stream::in);
  if (with_person)
    spdlog::info("type a line and press Enter. /clear forgets the conversation, and Ctrl-D ends it.");
  conversation.open(request.prompt.content);
  while (const auto line = read_line(with_person)) {
    try {
      *line == "/clear" ? conversation.clear() : conversation.say(*line);
    } catch (const Error& error) {
      if (!with_person) throw;
      spdlog::error("{}\nTry again, or start over with /clear.", error.what());
    }
  }
}

}  // namespace attn_run
