// What `heads`, `lens` and `patch` share.
#pragma once

#include "attn_run/base/output_file.h"
#include "attn_run/formats/rows.h"
#include "model_options.h"

namespace attn_run {

// The file of rows that an experiment reads, and the form of its result.
class ExperimentFiles {
 public:
  void declare_input(Options& options, std::string_view help);
  void declare_output(Options& options);

  bool has_input() const { return input_.has_value(); }
  bool wants_json() const { return json_; }

  // Before the work. Refuses a plot that cannot be written, or would replace a file that is read.
  void open(const Model& model, std::vector<std::filesystem::path> other_inputs = {});

  // Calls take(fields) for each row, of stdin if no file was named. A bad row, or none, is an Error.
  void read_rows(RowOptions options, const std::function<void(const Json&)>& take) const;

  // Writes the plot, if one was asked for, and prints `result`.
  void deliver(std::string_view result, const std::function<std::string()>& draw);

 private:
  std::optional<std::string> input_;
  std::optional<RowFormat> format_;
  std::optional<std::string> encoding_;
  bool json_ = false;
  std::optional<std::string> plot_name_;
  std::optional<OutputFile> plot_;
};

// For a figure's title: the model, and what was done to it.
std::string describe_subject(const Engine& engine);

}  // namespace attn_run
