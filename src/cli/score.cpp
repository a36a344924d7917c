#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/batch/score_rows.h"
#include "attn_run/generate/scoring.h"
#include "attn_run/jinja/template.h"
#include "command.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

// KL compares logits by id, so each id must mean the same to both.
void check_comparable(const Model& model, const Model& reference) {
  const size_t vocabulary = model.config().vocabulary;
  if (reference.config().vocabulary != vocabulary) {
    fail("the model has {} tokens, but the reference has {}. They must share a vocabulary.",
         with_commas(vocabulary), with_commas(reference.config().vocabulary));
  }
  for (TokenId id = 0; id < std::min(model.tokenizer.size(), reference.tokenizer.size()); ++id) {
    if (model.tokenizer.bytes(id) == reference.tokenizer.bytes(id)) continue;
    fail("the model and the reference differ in token {}. They must share a vocabulary.", id);
  }
}

class Score final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_batching(options);
    options.group("A long text");
    options.text("--text-file", "FILE", "The text whose perplexity to measure", text_file_);
    options.count("--window", "Tokens per window (the context, up to 2,048)", 2, 1 << 24, window_);
    options.count("--stride", "Tokens from one window to the next (the window)", 1, 1 << 24, stride_);
    options.count("--max-windows", "Score only the first N windows", 1, 1 << 30, max_windows_);
    options.text("--reference", "MODEL", "Also measure the KL divergence from this model", reference_);
    options.group("Or a file of rows");
    rows_.declare(options, "Rows with prompt and continuation, prompt and choices, or text");
    options.group("Either");
    declare_bos(options, bos_);
  }

  int run() override {
    if (rows_.given() && (text_file_ || window_ || stride_ || max_windows_ || reference_))
      fail_usage(
          "the options for a long text (--text-file) do not go with those for rows (--input). See --help.");
    if (rows_.given()) {
      const Engine engine = model_.load();
      return rows_.run(engine, *batch::make_score_workload(engine.model, {bos_, rows_.keep()}),
                       Json::object(), {});
    }
    if (!text_file_) fail_usage("there is nothing to score. Give --text-file FILE or --input FILE.");
    score_file(*text_file_);
    return 0;
  }

 private:
  Windows windows(size_t context) const {
    const size_t size = window_.value_or(std::min<size_t>(context, 2048));
    if (size > context) {
      fail_usage("--window is {}, but the model's context holds {} tokens", with_commas(size),
                 with_commas(context));
    }
    if (stride_ > size)
      fail_usage("--stride is longer than the window of {}, and would skip text", with_commas(size));
    return {size, stride_.value_or(size), max_windows_};
  }

  void score_file(const std::string& file) const {
    // CRLF is read as LF, as Python reads text. The added newline is the one that this takes off.
    const std::string text = jinja::with_plain_newlines(read_text(file) + "\n");
    const Engine engine = model_.load();
    size_t context = engine.model.config().context;
    std::optional<Model> reference;
    if (reference_) {
      reference = load_model(*reference_, model_.load_options());
      check_comparable(engine.model, *reference);
      context = std::min(context, reference->config().context);
    }
    const std::vector<TokenId> tokens = in_context(input_name(file), [&] {
      return engine.model.prompts.build({.content = text, .raw = true, .bos = bos_}).ids;
    });
    if (tokens.size() < 2) fail("{} has one token, but scoring starts at the second", input_name(file));

    const TextScore score = score_text(engine.model.weights, reference ? &reference->weights : nullptr,
                                       tokens, windows(context), engine.options, show_progress());
    Json line{{"tokens", score.tokens}, {"scored", score.scored}, {"perplexity", score.perplexity}};
    if (reference)
      line.update({{"kl", score.kl}, {"kl_second_half", score.kl_second_half}, {"same_top", score.same_top}});
    print_line(line);
  }

  ModelOptions model_;
  std::optional<std::string> text_file_;
  std::optional<size_t> window_;
  std::optional<size_t> stride_;
  std::optional<size_t> max_windows_;
  std::optional<std::string> reference_;
  RowsOptions rows_;
  std::optional<bool> bos_;
};

}  // namespace

const CommandEntry score_command{
    "score",
    "Measure how likely a model finds a text, or each row of a file",
    {"attn-run score -m openai-community/gpt2 --text-file wiki.test.raw --window 1024",
     "attn-run score -m m.bin --input rows.jsonl --output scores.jsonl"},
    make_command<Score>};

}  // namespace attn_run
