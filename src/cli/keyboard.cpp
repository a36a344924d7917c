#include "keyboard.h"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "attn_run/base/error.h"
#include "terminal.h"

namespace attn_run {
namespace {

constexpr std::array handled_signals{SIGINT,  SIGWINCH, SIGTSTP, SIGHUP, SIGQUIT, SIGTERM, SIGPIPE, SIGALRM,
                                     SIGUSR1, SIGUSR2,  SIGXCPU, SIGBUS, SIGSEGV, SIGABRT, SIGFPE,  SIGILL};

// What the signal handler works on.
struct Loan {
  termios original{};
  int screen = -1;
  bool marks_pastes = false;
  std::array<struct sigaction, NSIG> earlier{};
  std::atomic<bool> active, interrupted, resized, resumed;
} loan;

// With bracketed paste, the terminal puts a mark before and after whatever is pasted.
void set_bracketed_paste(bool on) {
  const std::string_view code = on ? "\033[?2004h" : "\033[?2004l";
  if (!loan.marks_pastes) return;
  [[maybe_unused]] const auto written = write(loan.screen, code.data(), code.size());
}

void give_terminal_back() {
  if (!loan.active.exchange(false)) return;
  set_bracketed_paste(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &loan.original);
}

// Ctrl-Z.
void suspend() {
  termios ours{};
  tcgetattr(STDIN_FILENO, &ours);
  give_terminal_back();
  struct sigaction handler {};
  sigaction(SIGTSTP, &loan.earlier[SIGTSTP], &handler);
  raise(SIGTSTP);
  sigaction(SIGTSTP, &handler, nullptr);
  tcsetattr(STDIN_FILENO, TCSANOW, &ours);  // in the background, this waits for `fg`
  set_bracketed_paste(true);
  loan.active = true;
  loan.resumed = true;
}

void on_keyboard_signal(int number) {
  const int error = errno;
  if (number == SIGINT) {
    loan.interrupted = true;
  } else if (number == SIGWINCH) {
    loan.resized = true;
  } else if (number == SIGTSTP) {
    suspend();
  } else {
    give_terminal_back();
    sigaction(number, &loan.earlier[static_cast<size_t>(number)], nullptr);
    raise(number);
  }
  errno = error;
}

FILE* open_screen() {
  if (is_terminal(Stream::error)) return fdopen(dup(STDERR_FILENO), "w");
  const char* name = ttyname(STDIN_FILENO);
  return std::fopen(name != nullptr ? name : "/dev/tty", "w");
}

}  // namespace

Keyboard::Keyboard() : screen_(open_screen()) {
  if (screen_ == nullptr) fail_system("cannot write to", "the terminal");
  const char* kind = std::getenv("TERM");
  loan.marks_pastes = kind == nullptr || std::string_view(kind) != "dumb";
  loan.screen = fileno(screen_);
  tcgetattr(STDIN_FILENO, &loan.original);
  loan.active = true;

  struct sigaction action {};
  action.sa_handler = on_keyboard_signal;
  action.sa_flags = SA_RESTART | SA_NODEFER;
  for (const int number : handled_signals) {
    struct sigaction& earlier = loan.earlier[static_cast<size_t>(number)];
    sigaction(number, nullptr, &earlier);
    if (earlier.sa_handler != SIG_IGN || number == SIGINT) sigaction(number, &action, nullptr);
  }
  set_bracketed_paste(true);
}

Keyboard::~Keyboard() {
  std::fflush(screen_);
  give_terminal_back();
  for (const int number : handled_signals)
    sigaction(number, &loan.earlier[static_cast<size_t>(number)], nullptr);
  std::fclose(screen_);
}

Keyboard::Event Keyboard::wait() {
  // A signal that another thread handles does not wake this one.
  constexpr int milliseconds_between_looks = 200;
  for (;; receive(milliseconds_between_looks)) {
    if (loan.interrupted) return Event::interrupt;
    if (loan.resized.exchange(false)) return Event::resize;
    if (loan.resumed.exchange(false)) return Event::resume;
    if (taken_ < unread_.size()) return Event::key;
    if (ended_) return Event::end;
  }
}

std::string_view Keyboard::arrived() {
  receive(0);
  return std::string_view(unread_).substr(taken_);
}

bool Keyboard::interrupted() const { return loan.interrupted; }

void Keyboard::clear_interrupt() {
  if (loan.interrupted.exchange(false)) taken_ = unread_.size();
}

void Keyboard::receive(int timeout_milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  if (poll(&input, 1, timeout_milliseconds) <= 0 || loan.interrupted) return;
  std::array<char, 4096> bytes{};
  const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
  if (count > 0) {
    unread_.erase(0, std::exchange(taken_, 0)).append(bytes.data(), static_cast<size_t>(count));
  } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
    ended_ = true;
  }
}

}  // namespace attn_run
