#include <algorithm>

#include "attn_run/base/input_file.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/strings.h"
#include "attn_run/batch/citations.h"
#include "attn_run/jinja/template.h"
#include "attn_run/report/citation.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Cite final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_batching(options);
    options.group("Citation");
    options.input("--context", "The document, as plain text", context_);
    prompt_.declare_text(options, "The question. With --input, a template that each row fills");
    options.text("--answer", "TEXT", "Find the sources of this answer, and not of the model's own", answer_);
    options.count("--top", "List only the N most used sentences (5, but all in JSON)", 1, 1 << 30, top_);
    options.flag("--json", "Print JSON and not a table", wants_json_);
    options.group("A file of rows; or, for one question, --output F.html shades the document");
    rows_.declare(options, "Rows with a prompt or question, and perhaps a context and an answer");
    options.group("Prompt");
    request_.declare(options);
  }

  int run() override {
    if (!context_ && !rows_.given() && !prompt_.given() && is_terminal(Stream::in)) throw NeedsHelp();
    return rows_.has_input() ? cite_rows() : cite_one();
  }

 private:
  std::optional<std::filesystem::path> page() const {
    const std::filesystem::path last = rows_.files().back();
    const std::string ending = lower_case(last.extension().string());
    return rows_.files().size() > 1 && (ending == ".html" || ending == ".htm") ? std::optional(last)
                                                                               : std::nullopt;
  }

  std::string read_context() const {
    return jinja::with_plain_newlines(read_text(*context_, max_document_bytes));
  }

  Engine& open() {
    if (model_.engine_options().attention_backend != Backend::cpu)
      fail_usage("cite hides keys, which CUDA attention cannot do. Leave out `attention_backend`.");
    Engine& engine = model_.open();
    check_can_cite(engine.model());
    return engine;
  }

  int cite_rows() {
    if (page()) fail_usage("a page shows one answer. For rows, name a .jsonl, .csv or .tsv in --output.");
    if (answer_) fail_usage("--answer is for one question. Give each row a field named answer.");
    rows_.check(inputs);
    batch::AnswerOptions options{request_.request(), prompt_.text(), rows_.keep()};
    options.drew_seed = request_.drew_seed();
    const std::optional<std::string> context = context_ ? std::optional(read_context()) : std::nullopt;
    Engine& engine = open();
    return rows_.run(engine, *batch::make_cite_workload(engine, std::move(options), context, top_),
                     Json::object(), inputs);
  }

  int cite_one() {
    if (rows_.given() && !page())
      fail_usage(
          "for one question, --output takes a .html page. For rows and their options, give --input FILE.");
    if (!context_) fail_usage("there is no document. Give --context FILE, or rows with --input FILE.");
    if (std::ranges::count(inputs, "-") + (prompt_.given() ? 0 : 1) > 1)
      fail_usage("stdin cannot hold both the document and the question. Give the question with -p TEXT.");
    CiteRequest asked{read_context(), request_.request(), answer_};
    prompt_.read_into(asked.request.prompt);
    Engine& engine = open();
    std::optional<OutputFile> file;
    if (const auto path = page()) {
      std::ranges::copy(engine.model().files, std::back_inserter(inputs));
      check_outputs(std::array{*path}, inputs);
      file.emplace(*path);
    }
    const uint64_t seed = asked.request.seed.value_or(0);
    const auto citation = std::make_shared<Citation>(plan_citation(engine.planner(), std::move(asked)), seed);
    citation->plan().warn_of_idle_filter();
    finish(engine, citation);

    constexpr size_t usual_top = 5;
    if (file) {
      file->write(citation_page(*citation, top_.value_or(usual_top), describe_subject(engine)));
      file->commit();
    }
    if (wants_json_) {
      print_line(citation->sources_json(top_));
    } else {
      print(citation_table(*citation, top_.value_or(usual_top), terminal_width(Stream::out)));
    }
    return 0;
  }

  static void finish(Engine& engine, const std::shared_ptr<Citation>& citation) {
    const Stopwatch stopwatch;
    const size_t sentences = citation->cited().sentences.size();
    ProgressBar bar;
    engine.submit(citation);
    engine.finish(*citation, [&] {
      const size_t measured = citation->measured();
      if (measured == 0) bar.show("Answering", std::nullopt);
      if (measured > 0)
        bar.show("Hiding sentences", static_cast<double>(measured) / static_cast<double>(sentences));
      return true;
    });
    citation->check();
    stats().info("cite    {:.3f} s, {} sentences", stopwatch.seconds(), with_commas(sentences));
  }

  ModelOptions model_;
  std::optional<std::string> context_;
  PromptSource prompt_;
  std::optional<std::string> answer_;
  std::optional<size_t> top_;
  bool wants_json_ = false;
  RowsOptions rows_;
  RequestOptions request_;
};

}  // namespace

const CommandEntry cite_command{"cite",
                                "Find the sentences of a document that an answer used",
                                {"attn-run cite -m HuggingFaceTB/SmolLM2-360M-Instruct --context notes.txt "
                                 "-p 'Who has the key?' --output sources.html",
                                 "attn-run cite -m m.bin --input questions.csv --top 3 --output sources.csv"},
                                make_command<Cite>};

}  // namespace attn_run
