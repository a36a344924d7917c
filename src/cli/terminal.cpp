#include "terminal.h"

#include <fcntl.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

constexpr std::string_view erase_line = "\r\033[K";

void draw(std::string_view line) { std::fputs(fmt::format("{}{}", erase_line, line).c_str(), stderr); }

// A message may quote a file's name, a template or a server.
class PrintableMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    const std::string text = printable_except("\n\t", {message.payload.data(), message.payload.size()});
    line.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<PrintableMessage>();
  }
};

}  // namespace

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) == 1; }

size_t terminal_width(Stream stream) {
  winsize size{};
  return ioctl(static_cast<int>(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 100;
}

bool wants_colour() {
  const char* refusal = std::getenv("NO_COLOR");
  return is_terminal(Stream::out) && (refusal == nullptr || *refusal == '\0');
}

void print(std::string_view text) {
  if (!is_terminal(Stream::out)) return print_text(text);
  Descriptor("-", O_WRONLY).write_unescaped(printable_except("\n\t\033", text));
}

void print_line(const Json& value) { print_text(dump_json(value) + "\n"); }

void print_text(std::string_view text) {
  if (!text.empty()) Descriptor("-", O_WRONLY).write(text);
}

void log_to_stderr() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("attn-run"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<PrintableMessage>('*');
  formatter->set_pattern(is_terminal(Stream::error) ? fmt::format("{}attn-run: %*", erase_line)
                                                    : "attn-run: %v");
  spdlog::set_formatter(std::move(formatter));
  spdlog::stderr_logger_mt("stats")->set_level(spdlog::level::off);
  stats().set_pattern("%v");
}

spdlog::logger& stats() { return *spdlog::get("stats"); }

void show_stats() { stats().set_level(spdlog::level::info); }

std::string format_duration(double seconds) {
  const auto whole = static_cast<uint64_t>(std::min(std::round(seconds), 1e12));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

ProgressBar::~ProgressBar() {
  if (on_terminal_ && shown_at_ > 0) draw("");
}

bool ProgressBar::due() const {
  return spdlog::should_log(spdlog::level::info) &&
         stopwatch_.seconds() - shown_at_ >= (on_terminal_ ? 0.2 : 60);
}

void ProgressBar::show(std::string_view label, std::optional<double> fraction) {
  if (!due()) return;
  shown_at_ = stopwatch_.seconds();
  std::string line = printable(label);
  if (fraction > 0) {
    constexpr size_t bar_width = 24;
    const double done = std::min(*fraction, 1.0);
    if (on_terminal_)
      line += fmt::format(" [{:{}}]", std::string(static_cast<size_t>(done * bar_width), '#'), bar_width);
    line += fmt::format(" {:.0f}%, {} left", 100 * done, format_duration(shown_at_ * (1 - done) / done));
  }
  if (!on_terminal_) return spdlog::info("{}", line);
  // A line that wrapped could not be erased.
  line.resize(valid_utf8_prefix(std::string_view(line).substr(0, terminal_width(Stream::error) - 1)));
  draw(line);
}

Progress show_progress() {
  return
      [bar = std::shared_ptr<ProgressBar>()](std::string_view task, uint64_t done, uint64_t total) mutable {
        if (done >= total) return bar.reset();
        if (!bar) bar = std::make_shared<ProgressBar>();
        bar->show(task, static_cast<double>(done) / static_cast<double>(total));
      };
}

}  // namespace attn_run
