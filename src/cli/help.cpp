#include "help.h"

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

std::string table_row(const std::string& name, std::string_view text, size_t name_width) {
  if (name.size() + 2 > name_width) return fmt::format("  {}\n", name) + table_row("", text, name_width);
  return fmt::format("  {:{}}{}\n", name, name_width, text);
}

}  // namespace

std::string help_text(const Invocation& invocation) {
  const CommandEntry& entry = invocation.entry;
  std::string text;
  if (&entry == commands.front()) {
    text = ATTN_RUN_DESCRIPTION ".\n\nUsage: attn-run [COMMAND] [OPTIONS]\n\nCommands:\n";
    for (const CommandEntry* command : commands)
      text += table_row(std::string(command->name), command->summary, 10);
    text += fmt::format("\nEach has its own --help. These are the options of {}, the default.\n", entry.name);
  } else {
    text = fmt::format("{}.\n\nUsage: attn-run {} [OPTIONS]\n", entry.summary, entry.name);
  }
  std::string_view group;
  for (const Option& option : invocation.options.all()) {
    if (std::exchange(group, option.group) != option.group) text += fmt::format("\n{}:\n", group);
    text += table_row(option.synopsis(), option.help, 26);
  }
  return text + fmt::format("\nExamples:\n  {}\n  {}\n", entry.examples[0], entry.examples[1]);
}

}  // namespace attn_run
