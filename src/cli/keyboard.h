// The terminal on stdin, borrowed for a conversation.
//
// Whoever changes a terminal's modes must put them back however the process ends or pauses, or the user's
// shell is left without echo. Destructors do not run after a signal, so handlers do the same. The signals
// that concern the editor are turned into flags, which it reads between keys.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace attn_run {

// There can be one at a time.
class Keyboard {
 public:
  enum class Event { key, interrupt, resize, resume, end };

  Keyboard();
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;
  ~Keyboard();

  // Where typing is shown: the terminal, even if stdout and stderr go elsewhere.
  FILE* screen() const { return screen_; }

  // Waits for something to happen. After Event::key, `take` has a byte.
  Event wait();
  char take() { return unread_[taken_++]; }

  // The bytes that have arrived and are not yet taken.
  std::string_view arrived();

  // Whether Ctrl-C was pressed since the last call of clear_interrupt, which also drops what was typed
  // before.
  bool interrupted() const;
  void clear_interrupt();

 private:
  void receive(int timeout_milliseconds);

  FILE* screen_;
  std::string unread_;
  size_t taken_ = 0;  // from the start of unread_
  bool ended_ = false;
};

}  // namespace attn_run
