#include "attn_run/report/lens.h"

#include "attn_run/base/utf8.h"
#include "attn_run/inspect/text_rows.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class LensCommand final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    options.group("Prompt (or pipe it in)");
    prompt_.declare_text(options, "The text whose next token is predicted");
    prompt_.declare_ids(options);
    prompt_.declare_messages(options);
    files_.declare_input(options, "A mean over rows with prompt (or clean), answer and perhaps wrong");
    options.flag("--chat", "The text is the user's turn, as in generate", chat_);
    options.flag("--raw", "It is not: no chat template is applied (the default)", [this] {
      if (chat_) fail("it contradicts --chat");
    });
    declare_bos(options, bos_);
    options.group("Attribution");
    declare_token(options, "answer", R"(Find the heads and FFNs that wrote this token, such as " Mary")");
    declare_token(options, "wrong", "Rather than this one (by default, the mean of all tokens)");
    files_.declare_output(options);
    options.count("--top", "How many tokens to show for each layer (5)", 1, 1000, top_);
  }

  int run() override {
    if (prompt_.given() && files_.has_input()) fail_usage("give a prompt or --input, but not both");
    PromptSpec spec;
    if (!files_.has_input()) {
      if (tokens_.contains("wrong") && !tokens_.contains("answer")) fail_usage("--wrong needs --answer");
      prompt_.read_into(spec);
    }
    const Engine& engine = model_.open();
    const Model& model = engine.model();
    check_has_lens(model.config(), tokens_.contains("answer"));
    files_.open(model, inputs);
    files_.has_input() ? read_questions(model) : ask(model, spec, tokens_);

    const Stopwatch stopwatch;
    const Lens lens = look_through_layers(model, questions_, top_, engine.options(), show_progress());
    stats().info("lens    {:.3f} s", stopwatch.seconds());
    files_.deliver(files_.wants_json() ? lens_json(lens, model.tokenizer) : lens_table(lens, model.tokenizer),
                   [&] { return lens_svg(lens, model.tokenizer, describe_subject(engine)); });
    return 0;
  }

 private:
  void declare_token(Options& options, const std::string& name, std::string_view help) {
    options.value("--" + name, "TOKEN", help, [this, name](const std::string& text) {
      check_utf8(text);
      if (text.empty()) fail("it is empty, but should be the text of one token");
      tokens_[name] = text;
    });
  }

  void read_questions(const Model& model) {
    RowOptions options{.needed = text_columns(), .known = {"answer", "wrong"}};
    options.needed.push_back({"clean"});
    files_.read_rows(options, [&](Json row) {
      if (row["prompt"].is_null()) row["prompt"] = Json(row["clean"]);
      for (const auto& [name, text] : tokens_.items()) {
        if (row[name].is_null() || row[name] == "") row[name] = text;
      }
      ask(model, row_prompt(row), row);
    });
  }

  void ask(const Model& model, PromptSpec spec, const Json& row) {
    spec.raw = !chat_ && !holds_alternative<Messages>(spec.content);
    spec.bos = bos_;
    add_question(model, spec, row, questions_);
  }

  ModelOptions model_;
  PromptSource prompt_;
  ExperimentFiles files_;
  bool chat_ = false;
  std::optional<bool> bos_;
  Json tokens_ = Json::object();  // --answer and --wrong, as a row has them
  size_t top_ = 5;

  std::vector<Question> questions_;
};

}  // namespace

const CommandEntry lens_command{
    "lens",
    "Show what each layer would predict, and which heads and FFNs wrote the answer",
    {R"(attn-run lens -m openai-community/gpt2 -p "The Louvre is a museum in" --answer " Paris" --wrong " London")",
     "attn-run lens -m openai-community/gpt2 --input pairs.jsonl --bos --plot lens.svg"},
    make_command<LensCommand>};

}  // namespace attn_run
