#pragma once

#include "attn_run/generate/plan.h"
#include "options.h"

namespace attn_run {

// Where a prompt comes from.
class PromptSource {
 public:
  // How a file or stdin is read. A prompt has LF for every line ending, and loses the final one that editors
  // and echo add, as a Jinja template does. A text to measure is taken exactly.
  enum class Reading { prompt, exact };

  explicit PromptSource(Reading reading = Reading::prompt) : reading_(reading) {}

  // -p and -f.
  void declare_text(Options& options, std::string_view help);
  void declare_ids(Options& options);
  void declare_messages(
      Options& options,
      std::string_view help = R"(A JSON list of {"role", "content"}, or {"messages", "system", "tools"})");

  bool given() const { return text_ || file_ || ids_ || messages_; }

  // That of -p and -f, joined by a blank line.
  std::optional<std::string> text() const;

  // Sets `spec` from the file of messages, if there is one.
  void read_messages(PromptSpec& spec) const;

  // From whichever option was given, or else from piped stdin. Sets the content of `spec`, and whatever
  // else a file of messages holds.
  void read_into(PromptSpec& spec) const;

 private:
  std::string read_file(const std::string& path) const;

  Reading reading_;
  std::optional<std::string> text_;
  std::optional<std::string> file_;
  std::optional<std::vector<TokenId>> ids_;
  std::optional<std::string> messages_;
};

// --bos and --no-bos.
void declare_bos(Options& options, std::optional<bool>& bos);

// All of a request but the content of its prompt.
class RequestOptions {
 public:
  void declare(Options& options);
  // Only how text becomes a prompt: --raw, --bos and the like.
  void declare_form(Options& options);

  // Reads the files that the options name.
  Request request() const;

  // Whether --seed was `random`.
  bool drew_seed() const { return drew_seed_; }

 private:
  void declare_field(Options& options, const RequestField& field);

  Request request_;
  std::vector<std::pair<const RequestField*, std::string>> json_files_;
  bool drew_seed_ = false;
};

}  // namespace attn_run
