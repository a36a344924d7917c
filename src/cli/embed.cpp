// `embed` and `classify`, which differ only in what the model makes of a text.
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/float_json.h"
#include "attn_run/base/utf8.h"
#include "attn_run/batch/requests.h"
#include "command.h"
#include "dump_delivery.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

// Waits for a pipe's first byte or its end, and reads nothing.
bool stdin_has_bytes() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  int bytes = 0;
  return !is_terminal(Stream::in) && poll(&input, 1, -1) > 0 && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 &&
         bytes != 0;
}

template <TextTask task>
class TextCommand final : public Command {
 public:
  void declare(Options& options) override {
    const auto text = [&](std::string_view flag, std::string_view help, std::optional<std::string>& target) {
      options.value(flag, "TEXT", help, [&target](const std::string& value) {
        check_utf8(value);
        target = value;
      });
    };
    model_.declare(options);
    model_.declare_batching(options);
    options.group("Text");
    prompt_.declare_text(options, "One text; or for rows, a template such as '{{ title }}. {{ body }}'");
    text("--pair", "A second text or template, such as the passage for a reranker's query", pair_);
    text("--prefix", "Put this before each text, such as 'query: '", settings_.prefix);
    options.text("--prompt-name", "NAME", "Or one of the model's own prompts", settings_.prompt_name);
    options.count("--max-length", "Cut a text at so many tokens (the model's limit)", 1, 1 << 24,
                  settings_.max_length);
    if (task == TextTask::embed) {
      options.group("Vectors");
      options.count("--dimensions", "Keep only the first N numbers", 1, 1 << 24, settings_.dimensions);
      options.flag("--normalize", "Scale each to length 1, even if the model does not", settings_.normalize);
    }
    options.group("Rows");
    rows_.declare(options, "Rows as .jsonl, .json, .csv, .tsv or .txt (stdin). Without -p, they have text",
                  task == TextTask::embed ? "a .npy, .csv" : "a .csv");
    if (task == TextTask::classify) rows_.declare_expected(options);
    dumps_.declare(options,
                   "Write the weights as .json, .npy, .html or .svg; for rows, put {id} in the name");
  }

  int run() override {
    if (!prompt_.given() && !rows_.has_input() && is_terminal(Stream::in)) throw NeedsHelp();
    const std::optional<std::string> text = prompt_.text();
    // Braces are part of the text, unless there are rows to fill them.
    const bool is_template = text && (batch::has_braces(*text) || batch::has_braces(pair_.value_or("")));
    const bool has_rows = !text || rows_.given() || (is_template && stdin_has_bytes());
    if (has_rows) rows_.check(inputs, task == TextTask::embed);
    has_rows ? check_row_dumps(dumps_) : dumps_.check();

    Engine& engine = model_.open();
    const TextReader reader(engine.planner().shared_model(), task, settings_);
    if (!has_rows) return answer_one(engine, reader, *text);
    batch::TextRowOptions options{text, pair_, rows_.keep(), settings_};
    if (dumps_.wanted()) options.dumps = row_dumps(dumps_, engine, rows_, inputs);
    const auto workload = batch::make_text_workload(engine, reader, std::move(options));
    return rows_.run(engine, *workload, dumps_.settings(engine), inputs);
  }

 private:
  std::shared_ptr<Recorder> make_recorder(const Engine& engine, std::vector<TokenId> tokens) const {
    std::vector<std::filesystem::path> in_use = engine.model().files;
    in_use.insert(in_use.end(), inputs.begin(), inputs.end());
    check_outputs(dump_files(dumps_.files()), in_use);
    auto recorder = engine.recorder(Extent::of_text(engine.model().config(), std::move(tokens)),
                                    dumps_.selection(engine));
    check_dumps(*recorder, dumps_.files(), dumps_.max_bytes());
    return recorder;
  }

  int answer_one(Engine& engine, const TextReader& reader, const std::string& text) const {
    const auto recorder =
        dumps_.wanted() ? make_recorder(engine, reader.job(text, pair_)->tokens()) : nullptr;
    const std::shared_ptr<TextJob> job = reader.job(text, pair_, {.reader = recorder});
    engine.submit(job);
    engine.finish(*job);
    Json line = Json::object();
    if (task == TextTask::embed) line["embedding"] = float_json(job->values());
    line.update(job->to_json());
    if (job->truncated_tokens() > 0) {
      spdlog::info("the text was cut to {} tokens, from {}", with_commas(job->tokens().size()),
                   with_commas(job->tokens().size() + job->truncated_tokens()));
    }
    if (!dumps_.takes_stdout()) print_line(line);
    if (recorder)
      deliver_dumps(dumps_, recorder->map(job->tokens()), dumps_.files(), engine.compute().threads);
    return 0;
  }

  ModelOptions model_;
  PromptSource prompt_;
  std::optional<std::string> pair_;
  TextSettings settings_;
  RowsOptions rows_;
  DumpOptions dumps_;
};

}  // namespace

const CommandEntry embed_command{"embed",
                                 "Turn a text, or each row of a file, into a vector",
                                 {"attn-run embed -m sentence-transformers/all-MiniLM-L6-v2 -p 'A text'",
                                  "attn-run embed -m sentence-transformers/all-MiniLM-L6-v2 --precision q8 "
                                  "--input rows.csv -p '{{ text }}' "
                                  "--output vectors.npy"},
                                 make_command<TextCommand<TextTask::embed>>};

const CommandEntry classify_command{
    "classify",
    "Label texts with a classifier, or score pairs with a reranker",
    {"attn-run classify -m distilbert/distilbert-base-uncased-finetuned-sst-2-english -p 'Lovely.'",
     "attn-run classify -m cross-encoder/ms-marco-MiniLM-L6-v2 --input passages.csv -p 'Why is the sky "
     "blue?' "
     "--pair '{{ text }}' --output scores.csv"},
    make_command<TextCommand<TextTask::classify>>};

}  // namespace attn_run
