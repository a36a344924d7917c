#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "options.h"

namespace attn_run {

class Command {
 public:
  virtual ~Command() = default;

  // The options may refer to the command's members.
  virtual void declare(Options& options) = 0;

  // Returns the exit status.
  virtual int run() = 0;

  std::vector<std::filesystem::path> inputs;  // that its options name; see Options::input
};

// Thrown by a command that was given nothing to do, on a terminal.
struct NeedsHelp {};

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::array<std::string_view, 2> examples;
  std::unique_ptr<Command> (*make)();
};

template <class Kind>
std::unique_ptr<Command> make_command() {
  return std::make_unique<Kind>();
}

// Each is defined in the file of its name, but `classify` in embed.cpp and `manual` in help.cpp.
extern const CommandEntry generate_command;
extern const CommandEntry batch_command;
extern const CommandEntry serve_command;
extern const CommandEntry score_command;
extern const CommandEntry embed_command;
extern const CommandEntry classify_command;
extern const CommandEntry cite_command;
extern const CommandEntry heads_command;
extern const CommandEntry lens_command;
extern const CommandEntry patch_command;
extern const CommandEntry attend_command;
extern const CommandEntry convert_command;
extern const CommandEntry info_command;
extern const CommandEntry tokenize_command;
extern const CommandEntry bench_command;
extern const CommandEntry manual_command;

// In the order of the help. The first is the default.
inline constexpr std::array commands{
    &generate_command,  //
    &batch_command,     //
    &serve_command,     //
    &score_command,     //
    &embed_command,     //
    &classify_command,  //
    &cite_command,      //
    &heads_command,     //
    &lens_command,      //
    &patch_command,     //
    &attend_command,    //
    &convert_command,   //
    &info_command,      //
    &tokenize_command,  //
    &bench_command,     //
    &manual_command,    //
};

// A command with its own options, and those that all have.
struct Invocation {
  explicit Invocation(const CommandEntry& command_entry);
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  const CommandEntry& entry;
  std::unique_ptr<Command> command;
  Options options;
  bool wants_help = false;
  bool wants_version = false;
};

// The default command's help also lists the others.
std::string help_text(const Invocation& invocation);

}  // namespace attn_run
