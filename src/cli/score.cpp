#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/batch/requests.h"
#include "attn_run/engine/score_job.h"
#include "attn_run/jinja/template.h"
#include "command.h"
#include "request_options.h"
#include "rows_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Score final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_batching(options);
    options.group("A long text");
    options.text("--text-file", "FILE", "The text whose perplexity to measure", text_file_);
    options.count("--window", "Tokens per window (the context, up to 2,048)", 2, 1 << 24, how_.window);
    options.count("--stride", "Tokens from one window to the next (the window)", 1, 1 << 24, how_.stride);
    options.count("--max-windows", "Score only the first N windows", 1, 1 << 30, how_.max_windows);
    options.text("--reference", "MODEL", "Also measure the KL divergence from this model", how_.reference);
    options.group("Or a file of rows");
    rows_.declare(options,
                  "Rows with prompt and continuation, prompt and choices, text, messages or token_ids");
    options.value("--truncate", "[FIELD]", "Cut a text's end, or a prompt's start, to fit the context",
                  [this](const std::string& field) {
                    // `batch` needs to be told which field, so the same words work here.
                    if (!field.empty() && std::ranges::count(score_forms, field, [](const ScoreForm& form) {
                                            return form.front();
                                          }) == 0)
                      fail("only a text or a prompt can be cut, but found {}", excerpt(field));
                    truncate_ = true;
                  });
    options.flag("--allow-special", "Control tokens typed in a message count as tokens", allow_special_);
    options.group("Either");
    declare_bos(options, how_.bos);
  }

  int run() override {
    if ((rows_.given() || truncate_) &&
        (text_file_ || how_.window || how_.stride || how_.max_windows || how_.reference))
      fail_usage(
          "the options for a long text (--text-file) do not go with those for rows (--input). See --help.");
    if (rows_.given()) {
      rows_.check();
      Engine& engine = model_.open();
      return rows_.run(
          engine,
          *batch::make_score_workload(engine.model(), {how_.bos, truncate_, allow_special_}, rows_.keep()),
          Json::object(), {});
    }
    if (!text_file_) fail_usage("there is nothing to score. Give --text-file FILE or --input FILE.");
    score_file(*text_file_);
    return 0;
  }

 private:
  void score_file(const std::string& file) {
    // Any line ending is read as LF, as Python reads text. The added one is the one that this takes off.
    const std::string text = jinja::with_plain_newlines(read_text(file) + "\r\n");
    const TextScore score = model_.open().score(text, input_name(file), how_);
    Json line{{"tokens", score.tokens}, {"scored", score.scored}, {"perplexity", score.perplexity}};
    if (how_.reference)
      line.update({{"kl", score.kl}, {"kl_second_half", score.kl_second_half}, {"same_top", score.same_top}});
    print_line(line);
  }

  ModelOptions model_;
  std::optional<std::string> text_file_;
  TextOptions how_;
  RowsOptions rows_;
  bool truncate_ = false;
  bool allow_special_ = false;
};

}  // namespace

const CommandEntry score_command{
    "score",
    "Measure how likely a model finds a text, or each row of a file",
    {"attn-run score -m openai-community/gpt2 --text-file wiki.test.raw --window 1024",
     "attn-run score -m m.bin --input rows.jsonl --output scores.jsonl"},
    make_command<Score>};

}  // namespace attn_run
