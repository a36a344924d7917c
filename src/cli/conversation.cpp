#include "conversation.h"

#include <cstdio>
#include <iostream>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/engine/chat.h"
#include "line_editor.h"

namespace attn_run {
namespace {

constexpr const char* conversation_help = R"(/clear     forget the conversation
/exit      end it, as Ctrl-D does
/help      show this
Enter      send the turn. A paste is one turn, however many lines it has
Alt-Enter  start another line of the same turn
Up, Down   recall earlier turns; Ctrl-R searches them
Ctrl-C     stop the answer, or discard what you have typed
)";

// Such as "/quit", which is more likely meant for us than for the model.
bool looks_like_command(std::string_view text) {
  return text.size() > 1 && text[0] == '/' &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

std::optional<std::string> read_piped_line() {
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return std::string(without_bom(line));
}

class Conversation {
 public:
  Conversation(Engine& engine, const Request& request, AnswerPrinter::Form form)
      : engine_(engine), chat_(engine, request), form_(form) {
    if (is_terminal(Stream::in)) editor_.emplace();
  }

  void hold() {
    if (editor_) spdlog::info("type a message and press Enter. /help lists the keys, and /exit ends.");
    if (auto turn = chat_.opening_turn()) answer(std::move(*turn));
    while (const auto text = editor_ ? editor_->read() : read_piped_line()) {
      try {
        if (!text->empty() && !obey(*text)) return;
      } catch (const Error& error) {
        if (!editor_) throw;
        spdlog::error("{}\nThat turn is left out of the conversation.", error.what());
      }
    }
  }

 private:
  // Returns whether the conversation goes on.
  bool obey(const std::string& text) {
    const std::string command = text.substr(0, text.find_last_not_of(' ') + 1);
    if (command == "/exit") return false;
    if (command == "/clear") {
      chat_.clear();
      if (editor_) spdlog::info("the conversation starts over");
    } else if (command == "/help") {
      std::fputs(conversation_help, stderr);
    } else if (editor_ && looks_like_command(command)) {
      spdlog::warn("the commands are /clear, /exit and /help. To send {} itself, put a space first.",
                   command);
    } else {
      answer(chat_.next_turn(text));
    }
    return true;
  }

  void answer(Chat::Turn turn) {
    const std::shared_ptr<Answer> reply = turn.answer;
    if (std::exchange(is_first_answer_, false)) reply->plan().warn_of_idle_filter();
    if (turn.dropped > 0) {
      spdlog::warn("the model's context is full: dropped the oldest {}",
                   turn.dropped == 1 ? "turn" : fmt::format("{} turns", with_commas(turn.dropped)));
    }
    AnswerPrinter printer(form_);
    if (printer.follow(engine_, *reply, [&] { return editor_ && editor_->interrupted(); })) {
      printer.report_stats();
      return chat_.remember(std::move(turn), reply->result().text);
    }
    // The model remembers what the user has seen.
    const std::string& seen = printer.shown();
    spdlog::info("stopped{}", seen.empty() ? "; that turn is left out of the conversation" : "");
    if (!seen.empty()) chat_.remember(std::move(turn), seen);
  }

  Engine& engine_;
  Chat chat_;
  AnswerPrinter::Form form_;
  std::optional<LineEditor> editor_;  // if a person is typing
  bool is_first_answer_ = true;
};

}  // namespace

void converse(Engine& engine, const Request& request, AnswerPrinter::Form form) {
  Conversation(engine, request, form).hold();
}

}  // namespace attn_run
