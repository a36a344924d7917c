// The help, the man page and the completion, all made from the commands' options.
#include "attn_run/base/error.h"
#include "command.h"
#include "terminal.h"

namespace attn_run {
namespace {

std::string table_row(const std::string& name, std::string_view text, size_t name_width) {
  if (name.size() + 2 > name_width) return fmt::format("  {}\n", name) + table_row("", text, name_width);
  return fmt::format("  {:{}}{}\n", name, name_width, text);
}

std::string roff(std::string_view text) {
  std::string escaped = "\\&";  // so that a leading dot or quote is text
  for (const char letter : text) {
    escaped += letter == '-'    ? "\\-"
               : letter == '\\' ? "\\e"
               : letter == '\'' ? "\\(aq"
                                : std::string(1, letter);
  }
  return escaped;
}

std::string man_page() {
  std::string page = fmt::format(
      ".TH ATTN-RUN 1 \"\" \"attn-run {}\"\n.SH NAME\nattn-run \\- {}\n.SH SYNOPSIS\n.B attn-run\n[COMMAND] "
      "[OPTIONS]\n"
      ".SH COMMANDS\nThe default is {}.\n",
      ATTN_RUN_VERSION, ATTN_RUN_DESCRIPTION, commands.front()->name);
  for (const CommandEntry* entry : commands) {
    const Invocation invocation(*entry);
    page += fmt::format(".SS {}\n{}.\n", entry->name, roff(entry->summary));
    for (const Option& option : invocation.options.all()) {
      page += fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(option.synopsis()), roff(option.help));
    }
    page +=
        fmt::format(".PP\nExamples:\n.EX\n{}\n{}\n.EE\n", roff(entry->examples[0]), roff(entry->examples[1]));
  }
  return page +
         ".SH EXIT STATUS\n0 when done, 1 after a failure, 2 for wrong usage, 3 if some lines of a file of "
         "requests "
         "failed, and 128 + N after signal N.\n";
}

// Offers commands and options, and leaves all else to bash's completion of file names.
std::string bash_completion() {
  std::string names;
  std::string cases;
  for (const CommandEntry* entry : commands) {
    const Invocation invocation(*entry);
    std::string flags;
    for (const Option& option : invocation.options.all()) {
      for (const std::string& name : option.names()) flags += " " + name;
    }
    names += fmt::format(" {}", entry->name);
    cases += fmt::format("      {}{}) words='{}' ;;\n", entry->name, entry == commands.front() ? " | -*" : "",
                         flags);
  }
  return fmt::format(R"(_attn_run() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if [[ $word == -* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  elif ((COMP_CWORD == 1)); then
    words='{}'
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _attn_run attn-run
)",
                     cases, names);
}

class Manual final : public Command {
 public:
  void declare(Options& options) override {
    options.group("Output");
    options.flag("--completion", "Print the completion for bash, not the man page", completion_);
  }

  int run() override {
    print(completion_ ? bash_completion() : man_page());
    return 0;
  }

 private:
  bool completion_ = false;
};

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

const CommandEntry manual_command{"manual",
                                  "Print the man page, or completion for bash",
                                  {"attn-run manual | man -l -", "source <(attn-run manual --completion)"},
                                  make_command<Manual>};

}  // namespace attn_run
