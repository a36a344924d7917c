// A terminal emulator (tmux) with a shell script running in it, to be typed at and read as a person would.
#pragma once

#include <chrono>
#include <string>
#include <thread>

#include "attn_run/base/error.h"
#include "program.h"

namespace attn_run::test {

class Terminal {
 public:
  // In `script`, "$0" is attn-run and "$1" and on are the arguments. It runs in a folder of its own.
  explicit Terminal(const std::string& script, const Arguments& arguments = {}) {
    tmux(Arguments{"new-session", "-d", "-x", "100", "-y", "40", "-c", folder_.path(), "bash", "-c",
                   script + "\necho \"status $?.\"; exec sleep 600", program()} +
         arguments);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { Process(command({"kill-server"})).wait(); }

  std::filesystem::path file(std::string_view name) const { return folder_ / name; }

  // Text, and keys by tmux's names: Enter, Left, C-c.
  void press(const Arguments& keys) const { tmux(Arguments{"send-keys"} + keys); }

  void paste(std::string_view text, bool bracketed = true) const {
    tmux({"load-buffer", folder_.write("pasted", text)});
    tmux(bracketed ? Arguments{"paste-buffer", "-p"} : Arguments{"paste-buffer"});
  }

  // With what has scrolled away, and wrapped lines joined.
  std::string screen() const { return tmux({"capture-pane", "-p", "-J", "-S", "-"}); }

  template <class Condition>
  void wait_until(const Condition& condition) const {
    for (int tries = 0; !condition(); ++tries) {
      if (tries == 2000) fail("waited in vain, with this on the screen:\n{}", screen());
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  void wait_for(std::string_view text) const {
    wait_until([&] { return screen().find(text) != std::string::npos; });
  }

 private:
  Arguments command(const Arguments& words) const {
    return Arguments{"tmux", "-u", "-f", "/dev/null", "-S", folder_ / "socket"} + words;
  }

  std::string tmux(const Arguments& words) const { return Process(command(words)).wait().text(); }

  TempFolder folder_;
};

}  // namespace attn_run::test
