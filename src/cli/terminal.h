// Results go to stdout. Logs, --stats and progress go to stderr.
#pragma once

#include <spdlog/spdlog.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "attn_run/base/json.h"
#include "attn_run/base/progress.h"

namespace attn_run {

enum class Stream { in, out, error };

bool is_terminal(Stream stream);
size_t terminal_width(Stream stream);

// Whether stdout is a terminal that may be coloured.
bool wants_colour();

// Unbuffered, and checked. The text may hold colours, so what it quotes must have been made printable.
void print(std::string_view text);
void print_line(const Json& value);

// For what a model or a user wrote: a terminal gets escapes in place of the characters that would steer it.
void print_text(std::string_view text);

void log_to_stderr();

// A logger that is silent until show_stats is called.
spdlog::logger& stats();
void show_stats();

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// "42 s", "7 min 5 s", "3 h 20 min"
std::string format_duration(double seconds);

// One task's progress: a bar on a terminal, else a line a minute. It is silent for a short task.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Whether it is time to show anything.
  bool due() const;

  // `fraction` is the share that is done, if that is known.
  void show(std::string_view label, std::optional<double> fraction);

 private:
  Stopwatch stopwatch_;
  bool on_terminal_ = is_terminal(Stream::error);
  double shown_at_ = 0;
};

// A ProgressBar for each task in turn.
Progress show_progress();

}  // namespace attn_run
