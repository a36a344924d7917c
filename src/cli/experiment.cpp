#include "experiment.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {

void ExperimentFiles::declare_input(Options& options, std::string_view help) {
  options.text("--input", "FILE", help, input_);
  options.choice("--input-format", {"jsonl", "json", "csv", "text"}, "If the extension does not say",
                 [this](size_t index) { format_ = static_cast<RowFormat>(index); });
  declare_encoding(options, encoding_);
}

void ExperimentFiles::declare_output(Options& options) {
  options.group("Output");
  options.flag("--json", "Print a line of JSON, not a table", json_);
  options.value("--plot", "FILE.svg", "Also draw the result; with -, print only that",
                [this](const std::string& name) {
                  if (name != "-" && lower_case(std::filesystem::path(name).extension().string()) != ".svg")
                    fail("a plot is SVG, so its name must end in .svg, but it is '{}'", printable(name));
                  if (name == "-" && json_) fail("- takes all of stdout. Name a file, or drop --json.");
                  plot_name_ = name;
                });
}

void ExperimentFiles::open(const Model& model, std::vector<std::filesystem::path> other_inputs) {
  if (!plot_name_) return;
  other_inputs.insert(other_inputs.end(), model.files.begin(), model.files.end());
  if (input_) other_inputs.emplace_back(*input_);
  check_outputs(std::array<std::filesystem::path, 1>{*plot_name_}, other_inputs);
  plot_.emplace(*plot_name_);
}

void ExperimentFiles::read_rows(RowOptions options, const std::function<void(const Json&)>& take) const {
  options.format = format_;
  options.encoding = encoding_;
  for_each_row(input_.value_or("-"), std::move(options), take);
}

void ExperimentFiles::deliver(std::string_view result, const std::function<std::string()>& draw) {
  if (plot_) {
    plot_->write(draw());
    plot_->commit();
  }
  if (plot_name_ != "-") print(result);
}

std::string describe_subject(const Engine& engine) {
  const Model& model = engine.model();
  std::string subject = model.name;
  if (model.precision != "exact") subject += fmt::format(" ({})", model.precision);
  const Json ablation = engine.ablation_settings();
  if (ablation["ablate"].is_null()) return subject;
  const auto heads = ablation["ablate"].get<std::string>();
  const auto count = std::ranges::count(heads, ',') + 1;
  const std::string_view noun = heads.find("mlp") == std::string::npos ? "heads" : "parts";
  return fmt::format("{} {} {}", subject, ablation["baseline"].is_null() ? "without" : "with the mean of",
                     count <= 3 ? heads : fmt::format("{} {}", count, noun));
}

}  // namespace attn_run
