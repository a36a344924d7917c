#include "command.h"

#include <spdlog/spdlog.h>

#include "terminal.h"

namespace attn_run {

Invocation::Invocation(const CommandEntry& command_entry) : entry(command_entry), command(entry.make()) {
  command->declare(options);
  options.group("General");
  options.flag("-q,--quiet", "Print nothing to stderr but errors",
               [] { spdlog::set_level(spdlog::level::err); });
  options.flag("-v,--verbose", "Say more on stderr", [] { spdlog::set_level(spdlog::level::debug); });
  options.flag("--stats", "Print times, rates and peak memory to stderr", show_stats);
  options.flag("--version", "Print the version", wants_version);
  options.flag("-h,--help", "Print this help", wants_help);
}

}  // namespace attn_run
