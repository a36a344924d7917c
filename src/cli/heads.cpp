#include "attn_run/base/error.h"
#include "attn_run/inspect/text_rows.h"
#include "attn_run/report/experiments.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Heads final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    options.group("Text (by default 50 random tokens, twice)");
    prompt_.declare_text(options, "Score the heads on this text, without a chat template");
    prompt_.declare_ids(options);
    prompt_.declare_messages(options);
    files_.declare_input(options, "On many texts: rows with a prompt, or a text on each line of a .txt");
    declare_bos(options, bos_);
    options.count("--seed", "Picks the random tokens (0)", 0, std::numeric_limits<size_t>::max(), seed_);
    files_.declare_output(options);
    std::vector<std::string_view> scores;
    for (const HeadScoreField& field : head_score_fields()) scores.push_back(field.name);
    options.choice("--sort", scores,
                   "The score that ranks the table (induction, next or alignment, by stack)",
                   [this](size_t index) { order_ = head_score_fields()[index]; });
    options.count("--top", "How many heads the table lists (10)", 1, 1 << 30, top_);
  }

  int run() override {
    const bool has_text = prompt_.given() || files_.has_input();
    if (prompt_.given() && files_.has_input()) fail_usage("give a prompt or --input, but not both");
    if (has_text && seed_)
      fail_usage("--seed picks the default text, so it cannot go with a prompt or --input");
    if (!has_text && bos_ == false) fail_usage("--no-bos needs a prompt or --input");

    const Engine& engine = model_.open();
    files_.open(engine.model(), inputs);
    const HeadScoreField order = order_in(engine.stack());
    const Survey survey =
        has_text ? survey_heads(engine.model(), read_texts(engine.model()), engine.stack(), engine.options(),
                                show_progress())
                 : survey_repeated_text(engine.model(), seed_.value_or(0), engine.stack(), engine.options());
    files_.deliver(files_.wants_json() ? survey_json(survey) : survey_table(survey, order, top_),
                   [&] { return survey_svg(survey, describe_subject(engine)); });
    return 0;
  }

 private:
  HeadScoreField order_in(AttentionKind kind) const {
    constexpr std::array<std::string_view, attention_kind_names.size()> usual{"next", "induction",
                                                                              "alignment"};
    const std::string_view wanted = order_ ? order_->name : usual[static_cast<size_t>(kind)];
    std::vector<std::string_view> names;
    for (const HeadScoreField& field : head_score_fields(kind)) {
      if (names.emplace_back(field.name) == wanted) return field;
    }
    fail_usage("--sort: {} heads have no {} score. Theirs are {}.", name_of(kind), wanted,
               fmt::join(names, ", "));
  }

  std::vector<std::vector<TokenId>> read_texts(const Model& model) const {
    std::vector<std::vector<TokenId>> texts;
    if (prompt_.given()) {
      PromptSpec spec;
      prompt_.read_into(spec);
      texts.push_back(text_ids(model, std::move(spec), bos_));
    } else {
      files_.read_rows({.needed = text_columns()},
                       [&](const Json& row) { texts.push_back(text_ids(model, row_prompt(row), bos_)); });
    }
    return texts;
  }

  ModelOptions model_;
  PromptSource prompt_;
  ExperimentFiles files_;
  std::optional<bool> bos_;
  std::optional<size_t> seed_;
  std::optional<HeadScoreField> order_;
  size_t top_ = 10;
};

}  // namespace

const CommandEntry heads_command{
    "heads",
    "Score every head: previous-token, induction, alignment, sink and more",
    {"attn-run heads -m openai-community/gpt2 --plot heads.svg",
     R"(attn-run heads -m openai-community/gpt2 -p "The cat sat. The cat" --sort previous)"},
    make_command<Heads>};

}  // namespace attn_run
