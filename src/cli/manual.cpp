#include "attn_run/base/error.h"
#include "command.h"
#include "terminal.h"

namespace attn_run {
namespace {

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

const CommandEntry manual_command{"manual",
                                  "Print the man page, or completion for bash",
                                  {"attn-run manual | man -l -", "source <(attn-run manual --completion)"},
                                  make_command<Manual>};

}  // namespace attn_run
