#include "attn_run/base/error.h"
#include "attn_run/generate/plan.h"
#include "attn_run/report/experiments.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

constexpr std::array<std::string_view, 4> text_fields{"prompt", "text", "prompt_ids", "messages"};

// From the first of a row's text_fields that is not empty.
PromptSpec row_prompt(Json row) {
  for (const std::string_view name : text_fields) {
    if (row[name].is_null() || row[name] == "") continue;
    if (name == "messages" && row[name].is_string()) row[name] = parse_json(row[name].get<std::string>());
    if (name == "messages" && row["system"] != "") row[name] = {{name, row[name]}, {"system", row["system"]}};
    PromptSpec spec;
    set_prompt(spec, row, name);
    return spec;
  }
  fail("there is no text. A row needs one of {}.", fmt::join(text_fields, ", "));
}

class Heads final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    options.group("Text (by default BOS, then 50 random tokens twice)");
    prompt_.declare_text(options, "Score the heads on this text, without a chat template");
    prompt_.declare_ids(options);
    prompt_.declare_messages(options);
    files_.declare_input(options, "On many texts: rows with a prompt, or a text on each line of a .txt");
    declare_bos(options, bos_);
    options.count("--seed", "Picks the random tokens (0)", 0, std::numeric_limits<size_t>::max(), seed_);
    files_.declare_output(options);
    std::vector<std::string_view> scores;
    for (const HeadScoreField& field : head_score_fields) scores.push_back(field.name);
    options.choice("--sort", scores, "The score that ranks the table (induction)",
                   [this](size_t index) { order_ = head_score_fields[index]; });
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
    const Survey survey =
        has_text ? survey_heads(engine.model(), read_texts(engine.model()), engine.options(), show_progress())
                 : survey_repeated_text(engine.model(), seed_.value_or(0), engine.options());
    files_.deliver(files_.wants_json() ? survey_json(survey) : survey_table(survey, order_, top_),
                   [&] { return survey_svg(survey, describe_subject(engine)); });
    return 0;
  }

 private:
  std::vector<std::vector<TokenId>> read_texts(const Model& model) const {
    std::vector<std::vector<TokenId>> texts;
    const auto add = [&](PromptSpec spec) {
      spec.raw = !holds_alternative<Messages>(spec.content);
      spec.bos = bos_;
      texts.push_back(model.prompts.build(spec).ids);
      check_fits(model.config(), "the text", texts.back().size());
    };
    if (prompt_.given()) {
      PromptSpec spec;
      prompt_.read_into(spec);
      add(std::move(spec));
    } else {
      RowOptions options;
      for (const std::string_view name : text_fields) options.needed.push_back({std::string(name)});
      files_.read_rows(options, [&](const Json& row) { add(row_prompt(row)); });
    }
    return texts;
  }

  ModelOptions model_;
  PromptSource prompt_;
  ExperimentFiles files_;
  std::optional<bool> bos_;
  std::optional<size_t> seed_;
  HeadScoreField order_{"induction", &HeadScores::induction};
  size_t top_ = 10;
};

}  // namespace

const CommandEntry heads_command{
    "heads",
    "Score every head: previous-token, duplicate, induction, sink and entropy",
    {"attn-run heads -m openai-community/gpt2 --plot heads.svg",
     R"(attn-run heads -m openai-community/gpt2 -p "The cat sat. The cat" --sort previous)"},
    make_command<Heads>};

}  // namespace attn_run
