#pragma once

#include "attn_run/batch/run.h"
#include "model_options.h"

namespace attn_run {

// For every command that reads rows.
void declare_encoding(Options& options, std::optional<std::string>& encoding);

// A file of rows, and where its results go: what `batch`, `score`, `embed` and `classify` share.
class RowsOptions {
 public:
  void declare(Options& options, std::string_view input_help, std::string_view formats = "a .csv");
  void declare_expected(Options& options);

  // What can be found wrong before a model is opened. `inputs` are the other files that the command reads.
  void check(std::span<const std::filesystem::path> inputs = {}, bool has_vectors = false) const;

  bool has_input() const { return input_.has_value(); }
  // Whether any of these options was given.
  bool given() const;
  const batch::Keep& keep() const { return keep_; }

  // The files that nothing else may write: the input and the output.
  std::vector<std::filesystem::path> files() const;

  // Runs, shows progress and a summary, and returns the exit status. `settings` are the options that change
  // results, beside the workload's and the engine's. `inputs` are the other files that the command reads.
  int run(Engine& engine, batch::Workload& workload, const Json& settings,
          std::vector<std::filesystem::path> inputs) const;

 private:
  std::optional<std::string> input_;
  std::optional<std::string> output_;
  batch::Input selection_;
  batch::Keep keep_;
  std::optional<std::string> expected_;
  bool overwrite_ = false;
  bool dry_run_ = false;
  bool split_ = false;
};

}  // namespace attn_run
