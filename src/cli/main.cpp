#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "terminal.h"

namespace attn_run {
namespace {

constexpr int usage_status = 2;

// The library's `top_k` is --top-k here.
std::string with_flags(std::string_view wording) {
  std::string text(wording);
  for (size_t at = 0, end = 0; (end = text.find('`', (at = text.find('`')) + 1)) != text.npos;) {
    std::string flag = "--" + text.substr(at + 1, end - at - 1);
    std::ranges::replace(flag, '_', '-');
    if (flag == "--choices") flag = "--choice";
    if (flag == "--model") flag = "-m";
    if (flag == "--max-tokens" && text[end + 1] == ')') flag = "-n";
    text.replace(at, end + 1 - at, flag);
  }
  return text;
}

void handle_signals() {
  std::signal(SIGPIPE, SIG_DFL);  // a closed pipe ends the run quietly, whatever our parent chose
  std::signal(SIGXFSZ, SIG_IGN);  // a file that grows past its limit is a failed write like any other
  std::signal(SIGBUS, [](int /*signal*/) {
    constexpr std::string_view message =
        "attn-run: the model file shrank or became unreadable while it was in use. Run the command again.\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
    _exit(1);
  });
}

const CommandEntry& command_named(const std::string& name) {
  std::vector<std::string> names;
  for (const CommandEntry* entry : commands) {
    if (names.emplace_back(entry->name) == name) return *entry;
  }
  const std::string hint = suggestion(name, names);
  fail_usage("there is no command '{}'.{} See --help.", printable(name),
             hint.empty() ? " A prompt goes after -p." : hint);
}

int run(std::span<const std::string> arguments) {
  const Stopwatch stopwatch;
  const bool names_command = !arguments.empty() && !arguments.front().starts_with('-');
  Invocation invocation(names_command ? command_named(arguments.front()) : *commands.front());
  invocation.options.parse(arguments.subspan(names_command ? 1 : 0));
  if (invocation.wants_help || invocation.wants_version) {
    print(invocation.wants_help ? help_text(invocation) : "attn-run " ATTN_RUN_VERSION "\n");
    return 0;
  }
  invocation.command->inputs = invocation.options.inputs;
  try {
    const int status = invocation.command->run();
    stats().info("total   {:.3f} s, {} of memory at the peak", stopwatch.seconds(),
                 format_size(peak_memory()));
    return status;
  } catch (const NeedsHelp&) {
    print(help_text(invocation));
    return usage_status;
  }
}

}  // namespace
}  // namespace attn_run

int main(int count, char** arguments) {
  using namespace attn_run;
  try {
    handle_signals();
    log_to_stderr();
    spell = with_flags;
    return run(std::vector<std::string>(arguments + 1, arguments + count));
  } catch (const Error& error) {
    spdlog::error("{}", error.what());
    return error.kind() == Error::Kind::usage ? usage_status : 1;
  } catch (const std::bad_alloc&) {
    spdlog::error("out of memory. Free some, or use a smaller model, --batch-size or --cache-size.");
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
  }
  return 1;
}
