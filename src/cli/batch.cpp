#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/utf8.h"
#include "attn_run/batch/requests.h"
#include "attn_run/report/dump.h"
#include "command.h"
#include "dump_options.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

using Paths = std::vector<std::filesystem::path>;

constexpr std::string_view id_mark = "{id}";

std::string with_name(std::string pattern, const std::string& name) {
  for (size_t at = 0; (at = pattern.find(id_mark, at)) != std::string::npos; at += name.size())
    pattern.replace(at, id_mark.size(), name);
  return pattern;
}

bool dump_exists(const std::string& path) {
  return std::ranges::all_of(dump_files(Paths{path}), [](const std::filesystem::path& file) {
    std::error_code error;
    return file_size(file, error) > 0 && !error;
  });
}

class AttentionWitness final : public batch::Witness {
 public:
  // With a `title`, it draws too: on stderr, since stdout is for the results.
  AttentionWitness(std::unique_ptr<AnswerDump> dump, std::optional<std::string> title, size_t threads)
      : dump_(std::move(dump)), title_(std::move(title)), threads_(threads) {}

  Watcher watcher() override { return dump_->watcher(); }
  uint64_t most_bytes() const override { return dump_->most_bytes(); }

  std::vector<std::string> write(const Answer& answer) override {
    dump_->write(answer);
    if (title_) {
      spdlog::info("the attention of {}:\n{}", *title_,
                   draw_attention(dump_->map(answer), terminal_width(Stream::error), false, threads_));
    }
    return {dump_->files().begin(), dump_->files().end()};
  }

 private:
  std::unique_ptr<AnswerDump> dump_;
  std::optional<std::string> title_;
  size_t threads_;
};

class BatchCommand final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_batching(options);
    options.group("Input and output");
    rows_.declare(options, "Requests as .jsonl, .json, .csv, .tsv or .txt (stdin)");
    options.group("Prompt");
    prompt_.declare_text(options, "A template that each row fills, such as 'Sum up: {{ text }}'");
    options.text("--truncate", "FIELD", "Shorten this field until prompt and output fit", truncate_);
    request_.declare(options);
    dumps_.declare(options, "Write each request's weights; the name holds {id}; repeatable");
  }

  int run() override {
    if (!rows_.has_input() && is_terminal(Stream::in)) throw NeedsHelp();
    Paths inputs = prompt_.files();
    std::ranges::copy(request_.files(), std::back_inserter(inputs));
    check(inputs);
    batch::RequestOptions options{request_.request(), prompt_.text(), rows_.keep(), truncate_};
    options.drew_seed = request_.drew_seed();

    const Engine engine = model_.load();
    if (dumps_.wanted()) {
      options.make_witness = witness_maker(engine, inputs);
      options.witness_bytes = engine.options.cache_bytes.value_or(available_memory() / 2);
      options.has_file = dump_exists;
    }
    const auto workload = batch::make_request_workload(engine.model, std::move(options));
    return rows_.run(engine, *workload, dumps_.settings(), inputs);
  }

 private:
  void check(const Paths& inputs) const {
    if (rows_.reads_stdin() && std::ranges::count(inputs, "-") > 0)
      fail_usage("stdin cannot hold both the requests and another file. Give --input FILE.");
    dumps_.check();
    for (const auto& file : dumps_.files()) {
      if (file.string().find(id_mark) != std::string::npos) continue;
      fail_usage(
          "--dump-attention: each request needs its own file, so put {0} in '{1}', as in dumps/{0}.json",
          id_mark, printable(file.string()));
    }
    check_outputs(dump_files(dumps_.files()), {});
  }

  batch::MakeWitness witness_maker(const Engine& engine, Paths in_use) const {
    dumps_.check_selection(engine);
    std::ranges::copy(rows_.files(), std::back_inserter(in_use));
    std::ranges::copy(engine.model.files, std::back_inserter(in_use));
    return [this, &engine, in_use](const Plan& plan, const std::string& name) {
      Paths files;
      for (const auto& pattern : dumps_.files()) files.emplace_back(with_name(pattern, name));
      check_outputs(dump_files(files), in_use);
      return std::make_unique<AttentionWitness>(dumps_.make(engine, plan, std::move(files)),
                                                dumps_.shows() ? std::optional(name) : std::nullopt,
                                                engine.compute().threads);
    };
  }

  ModelOptions model_;
  RowsOptions rows_;
  PromptSource prompt_;
  std::optional<std::string> truncate_;
  RequestOptions request_;
  DumpOptions dumps_;
};

}  // namespace

const CommandEntry batch_command{"batch",
                                 "Answer a file of requests, resuming where it stopped",
                                 {"attn-run batch -m m.bin --input prompts.jsonl --output results.jsonl",
                                  "attn-run batch -m m.bin --input tickets.csv --prompt 'Bug or billing? {{ "
                                  "text }}' --choice bug --choice billing"},
                                 make_command<BatchCommand>};

}  // namespace attn_run
