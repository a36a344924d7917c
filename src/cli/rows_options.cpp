#include "rows_options.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/convert/cache.h"
#include "terminal.h"

namespace attn_run {
namespace {

constexpr int some_lines_failed = 3;

volatile std::sig_atomic_t stop_signal = 0;

// The run stops after its current step. If that drags on, or a pipe is never read, the alarm ends it.
void stop_on_signals() {
  std::signal(SIGALRM, [](int /*signal*/) { _exit(128 + stop_signal); });
  const auto ask_to_stop = [](int number) {
    if (stop_signal != 0) _exit(128 + number);
    stop_signal = number;
    alarm(2);
  };
  std::signal(SIGINT, ask_to_stop);
  std::signal(SIGTERM, ask_to_stop);
}

std::vector<std::string> split_names(const std::string& list) {
  std::vector<std::string> names;
  for (const auto part : std::views::split(list, ',')) {
    if (const std::string_view name = trimmed({part.begin(), part.end()}, " "); !name.empty())
      names.emplace_back(name);
  }
  return names;
}

class Reporter {
 public:
  Reporter(bool runs_exact, bool only_reads) : may_suggest_q8_(runs_exact), only_reads_(only_reads) {}

  void follow(const batch::Tally& tally) {
    // The time left goes by this run's own pace.
    std::optional<double> fraction;
    if (tally.fraction > tally.kept_fraction)
      fraction = (*tally.fraction - tally.kept_fraction) / (1 - tally.kept_fraction);
    if (may_suggest_q8_) suggest_q8(fraction);
    if (!bar_.due()) return;
    bar_.show(fmt::format("{}, {} tokens/s", counts(tally), rate(tally)), fraction);
  }

  void sum_up(const batch::Tally& tally, bool could_calibrate, bool has_expected) const {
    const std::string kept = tally.kept > 0 ? fmt::format(" ({} from before)", with_commas(tally.kept)) : "";
    const std::string prompt = with_commas(tally.tokens.prompt);
    spdlog::info(
        "{}{} in {}: {} tokens, {} tokens/s", counts(tally), kept, format_duration(stopwatch_.seconds()),
        only_reads_ ? prompt
                    : fmt::format("{} prompt and {} output", prompt, with_commas(tally.tokens.output)),
        rate(tally));
    if (tally.truncated > 0) {
      spdlog::info("{} of {} rows were too long, and were truncated; their lines have truncated_tokens",
                   with_commas(tally.truncated), with_commas(tally.done));
    }
    for (const std::string& line : tally.labels.summary(could_calibrate)) spdlog::info("{}", line);
    if (has_expected) spdlog::info("{}", tally.labels.accuracy());
    if (tally.done == 0 && stop_signal == 0) spdlog::warn("there was no request to answer");
    if (tally.first_error.empty()) return;
    spdlog::error("{} of {} lines failed. The first: {}", with_commas(tally.failed), with_commas(tally.done),
                  printable(tally.first_error));
  }

 private:
  void suggest_q8(std::optional<double> fraction) {
    const std::optional<double> saved = seconds_that_q8_would_save(stopwatch_.seconds(), fraction);
    if (!saved) return;
    may_suggest_q8_ = false;
    spdlog::info(
        "with --precision q8, this batch would save about half its time ({} or more), for slightly different "
        "results",
        format_duration(*saved));
  }

  static std::string counts(const batch::Tally& tally) {
    return fmt::format("{} done, {} failed", with_commas(tally.done), with_commas(tally.failed));
  }

  std::string rate(const batch::Tally& tally) const {
    const auto tokens = static_cast<double>(tally.tokens.prompt + tally.tokens.output);
    return with_commas(static_cast<uint64_t>(tokens / std::max(stopwatch_.seconds(), 1e-6)));
  }

  bool may_suggest_q8_;
  bool only_reads_;
  Stopwatch stopwatch_;
  ProgressBar bar_;
};

}  // namespace

void declare_encoding(Options& options, std::optional<std::string>& encoding) {
  options.value("--encoding", "NAME",
                "Its encoding, if not UTF-8: windows-1252, utf-16 or another of iconv's",
                [&encoding](const std::string& name) {
                  check_encoding(name);
                  encoding = name;
                });
}

void RowsOptions::declare(Options& options, std::string_view input_help, std::string_view formats) {
  options.text("--input", "FILE", input_help, input_);
  options.choice("--input-format", {"jsonl", "json", "csv", "text", "split"},
                 "Its format, if not by its name", [this](size_t index) {
                   selection_.is_split = index > static_cast<size_t>(RowFormat::text);
                   if (!selection_.is_split) selection_.format = static_cast<RowFormat>(index);
                 });
  declare_encoding(options, selection_.encoding);
  options.text("-o,--output", "FILE",
               fmt::format("JSON Lines (stdout), or {} or .tsv. A file that exists is resumed", formats),
               output_);
  options.flag("--overwrite", "Start that file again", overwrite_);
  options.value("--keep", "A,B", "Return only these of a row's fields", [this](const std::string& list) {
    check_utf8(list);
    keep_ = split_names(list);
  });
  options.count("--limit", "Answer only the first N rows", 1, size_t{1} << 53, selection_.limit);
  options.flag("--dry-run", "Show the first prompt, token totals and the lines that would fail", dry_run_);
  options.value("--shard", "I/N", "Take every Nth result from the Ith, which counts from 0",
                [this](const std::string& text) { selection_.shard = batch::Shard::parse(text); });
  options.flag("--split", "Print the work left, for workers with --input-format split", split_);
}

void RowsOptions::declare_expected(Options& options) {
  options.text("--expected", "COLUMN", "Compare the answers with it: accuracy and a confusion table",
               expected_);
}

void RowsOptions::check(std::span<const std::filesystem::path> inputs, bool has_vectors) const {
  if (input_.value_or("-") == "-" && std::ranges::count(inputs, "-") > 0)
    fail_usage("stdin cannot hold both the requests and another file. Give --input FILE.");
  if (dry_run_ && split_) fail_usage("--dry-run and --split cannot be used together");
  batch::check_output_name(output_.value_or("-"), overwrite_, has_vectors);
  // Without opening it, since a named pipe's writer would see its reader leave.
  if (const std::string input = input_.value_or("-"); input != "-" && access(input.c_str(), R_OK) != 0)
    fail_system("cannot read", input);
}

bool RowsOptions::given() const {
  return input_ || output_ || keep_ || overwrite_ || dry_run_ || split_ || selection_.format ||
         selection_.encoding || selection_.is_split || selection_.limit || selection_.shard.count > 1 ||
         expected_;
}

std::vector<std::filesystem::path> RowsOptions::files() const {
  std::vector<std::filesystem::path> all{input_.value_or("-")};
  if (output_.value_or("-") != "-") all.emplace_back(*output_);
  return all;
}

int RowsOptions::run(Engine& engine, batch::Workload& workload, const Json& settings,
                     std::vector<std::filesystem::path> inputs) const {
  batch::Options options{selection_, output_.value_or("-"), overwrite_, settings, expected_};
  options.input.path = input_.value_or("-");
  inputs.push_back(options.input.path);
  inputs.insert(inputs.end(), engine.model().files.begin(), engine.model().files.end());
  // With `>> input`, each result would be read as another request.
  check_outputs(std::array{options.output == "-" ? "/dev/stdout" : options.output}, inputs);
  if (const auto lines = batch::lines_file(options.output, overwrite_); lines != options.output)
    check_outputs(std::array{lines}, inputs);

  Reporter reporter(engine.model().precision == name_of(Precision::exact) && !dry_run_ && !split_,
                    workload.only_reads());
  options.go_on = [&](const batch::Tally& tally) {
    reporter.follow(tally);
    return stop_signal == 0;
  };
  stop_on_signals();
  const batch::Tally tally = dry_run_ ? batch::dry_run(engine, workload, options)
                             : split_ ? batch::split(engine, workload, options)
                                      : batch::run(engine, workload, options);
  if (!dry_run_ && !split_) reporter.sum_up(tally, workload.could_calibrate(), expected_.has_value());
  if (stop_signal == 0) return tally.failed > 0 ? some_lines_failed : 0;
  if (output_ && !dry_run_)
    spdlog::warn("stopped. To go on, run the same command{}.", overwrite_ ? " without --overwrite" : "");
  return 128 + stop_signal;
}

}  // namespace attn_run
