#include <algorithm>
#include <deque>

#include "activation_options.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/hook_chain.h"
#include "command.h"
#include "conversation.h"
#include "dump_delivery.h"
#include "request_options.h"

namespace attn_run {
namespace {

// As from -p "$UNSET". The template's own text would hide it, and the model would answer nothing in
// particular.
void refuse_empty_turn(const Plan& plan) {
  const auto* text = std::get_if<std::string>(&plan.request.prompt.content);
  if (plan.prompt.is_chat && text != nullptr && text->empty() && !plan.request.prompt.system)
    fail_usage("the prompt is empty. Give some text, or use --raw --bos to start from nothing.");
}

class Generate final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_draft(options);
    model_.declare_batching(options);
    options.group("Prompt (or pipe it in)");
    prompt_.declare_text(options, "The prompt. For a chat model it is the user's turn");
    options.text("--pair", "TEXT", "A second text, for an encoder", pair_);
    prompt_.declare_ids(options);
    prompt_.declare_messages(options);
    options.flag("-i,--interactive", "Hold a conversation", interactive_);
    request_.declare(options);
    options.group("Output");
    options.flag("--json", "Print a line of JSON for each sample, not its text", json_);
    dumps_.declare(options, "Write the weights as .json, .npy, .html or .svg; repeatable");
    activations_.declare(options);
  }

  int run() override {
    Request request = request_.request();
    check(request);
    request.prompt.pair = pair_;
    request.may_only_read = has_reader();
    if (!interactive_ || prompt_.given()) prompt_.read_into(request.prompt);
    if (request_.drew_seed() && !json_) spdlog::info("the seed is {}", request.seed.value_or(0));
    Engine& engine = model_.open();
    interactive_ ? converse(engine, request, form()) : write_samples(engine, std::move(request));
    return 0;
  }

 private:
  struct Sample {
    std::shared_ptr<Recorder> recorder;
    std::vector<std::filesystem::path> files;
    std::shared_ptr<ActivationDump> activations;
    std::shared_ptr<Answer> answer;
  };

  bool has_reader() const { return dumps_.wanted() || activations_.file(); }

  AnswerPrinter::Form form() const {
    if (dumps_.takes_stdout()) return AnswerPrinter::Form::nothing;
    return json_ ? AnswerPrinter::Form::json : AnswerPrinter::Form::text;
  }

  void check(const Request& request) const {
    dumps_.check();
    activations_.check();
    if (interactive_ && (has_reader() || request.samples > 1)) {
      fail_usage(
          "--interactive takes no --samples, --dump-attention, --show-attention or --dump-activations");
    }
    if (dumps_.takes_stdout() && (json_ || request.samples > 1)) {
      fail_usage("--dump-attention - takes all of stdout. Name a file, or drop --json and --samples.");
    }
    if (request.logprobs && !json_) fail_usage("--logprobs appear only in JSON. Add --json.");
  }

  // Of several samples, a.json becomes a.3.json.
  static std::filesystem::path numbered(std::filesystem::path file, const Plan& plan, size_t sample) {
    if (plan.request.samples > 1)
      file.replace_extension(fmt::format(".{}{}", sample, file.extension().string()));
    return file;
  }

  std::vector<std::filesystem::path> dump_targets(const Plan& plan, size_t sample) const {
    std::vector<std::filesystem::path> files = dumps_.files();
    for (auto& file : files) file = numbered(file, plan, sample);
    return files;
  }

  void check_dump_targets(const Engine& engine, const Plan& plan) const {
    std::vector<std::filesystem::path> outputs;
    for (size_t sample = 0; sample < plan.request.samples; ++sample) {
      std::ranges::copy(dump_files(dump_targets(plan, sample)), std::back_inserter(outputs));
      if (const auto& file = activations_.file()) outputs.push_back(numbered(*file, plan, sample));
    }
    std::vector<std::filesystem::path> in_use = engine.model().files;
    in_use.insert(in_use.end(), inputs.begin(), inputs.end());
    if (!prompt_.given()) in_use.emplace_back("-");
    check_outputs(outputs, in_use);
  }

  Sample start(Engine& engine, const std::shared_ptr<const Plan>& plan, size_t index) const {
    Sample sample{.files = dump_targets(*plan, index)};
    if (dumps_.wanted()) {
      sample.recorder = engine.recorder(*plan, dumps_.selection(engine));
      check_dumps(*sample.recorder, sample.files, dumps_.max_bytes());
    }
    std::shared_ptr<Hook> reader = sample.recorder;
    if (const auto& file = activations_.file()) {
      sample.activations =
          activations_.start(engine, *plan, numbered(*file, *plan, index), dumps_.max_bytes());
      reader = std::make_shared<HookChain>(HookChain{sample.recorder.get(), sample.activations.get()});
    }
    sample.answer = engine.submit(plan, index, {.reader = reader});
    return sample;
  }

  // Samples run together, and are printed in order.
  void write_samples(Engine& engine, Request request) const {
    const auto plan = engine.plan(std::move(request));
    refuse_empty_turn(*plan);
    plan->warn_of_idle_filter();
    if (has_reader()) check_dump_targets(engine, *plan);

    std::deque<Sample> open;
    AnswerPrinter printer(form());
    const size_t most_open = (has_reader() ? 1 : 8) * engine.options().batch_size;
    for (size_t started = 0; started < plan->request.samples || !open.empty(); open.pop_front()) {
      while (started < plan->request.samples && open.size() < most_open)
        open.push_back(start(engine, plan, started++));
      printer.follow(engine, *open.front().answer);
      const Sample& done = open.front();
      if (done.recorder)
        deliver_dumps(dumps_, done.recorder->map(done.answer->prompt_and_output()), done.files,
                      engine.compute().threads);
      if (done.activations) ActivationOptions::finish(*done.activations, *done.answer);
    }
    printer.report_stats();
  }

  ModelOptions model_;
  PromptSource prompt_;
  std::optional<std::string> pair_;
  RequestOptions request_;
  DumpOptions dumps_;
  ActivationOptions activations_;
  bool interactive_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry generate_command{
    "generate",
    "Continue a prompt, or answer it",
    {R"(attn-run -m HuggingFaceTB/SmolLM2-135M-Instruct -p "Why is the sky blue?")",
     R"(attn-run -m openai-community/gpt2 -p "Hello there" -n 20 --dump-attention a.html)"},
    make_command<Generate>};

}  // namespace attn_run
