#include "attn_run/batch/requests.h"
#include "command.h"
#include "dump_delivery.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class BatchCommand final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_draft(options);
    model_.declare_batching(options);
    options.group("Input and output");
    rows_.declare(options, "Requests as .jsonl, .json, .csv, .tsv or .txt (stdin)");
    options.group("Prompt");
    prompt_.declare_text(options, "A template that each row fills, such as 'Sum up: {{ text }}'");
    prompt_.declare_messages(options, "A conversation whose contents are such templates; -p adds a turn");
    options.text("--truncate", "FIELD", "Shorten this field until prompt and output fit", truncate_);
    options.group("Labels");
    rows_.declare_expected(options);
    options.count_or(64, "--calibrate", "Take out each choice's mean over the first N rows (64)", 2, 100'000,
                     calibrate_);
    request_.declare(options);
    dumps_.declare(options, "Write each request's weights; the name holds {id}; repeatable");
  }

  int run() override {
    if (!rows_.has_input() && is_terminal(Stream::in)) throw NeedsHelp();
    rows_.check(inputs);
    check_row_dumps(dumps_);
    batch::AnswerOptions options{request_.request(), prompt_.text(), rows_.keep(), truncate_};
    prompt_.read_messages(options.defaults.prompt);
    options.defaults.may_only_read = dumps_.wanted();
    options.calibrate = calibrate_;
    options.drew_seed = request_.drew_seed();

    Engine& engine = model_.open();
    if (dumps_.wanted()) options.dumps = row_dumps(dumps_, engine, rows_, inputs);
    const auto workload = batch::make_answer_workload(engine, std::move(options));
    return rows_.run(engine, *workload, dumps_.settings(engine), inputs);
  }

 private:
  ModelOptions model_;
  RowsOptions rows_;
  PromptSource prompt_;
  std::optional<std::string> truncate_;
  size_t calibrate_ = 0;
  RequestOptions request_;
  DumpOptions dumps_;
};

}  // namespace

const CommandEntry batch_command{
    "batch",
    "Answer a file of requests, resuming where it stopped",
    {"attn-run batch -m HuggingFaceTB/SmolLM2-360M-Instruct --precision q8 --input prompts.jsonl -n 20 "
     "--output results.jsonl",
     "attn-run batch -m HuggingFaceTB/SmolLM2-360M-Instruct --precision q8 --input reviews.csv --output "
     "moods.csv -p 'Review: {{ text }} Is this review positive or negative? Answer with one word.' --choice "
     "Positive --choice Negative --calibrate"},
    make_command<BatchCommand>};

}  // namespace attn_run
