#include <algorithm>

#include "attn_run/base/utf8.h"
#include "attn_run/report/experiments.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

size_t length_of(const PatchPair& pair) { return pair.clean.size(); }

void warn_of_missing_space(const Tokenizer& tokenizer, std::span<const PatchPair> pairs) {
  const auto pair =
      std::ranges::find_if(pairs, [&](const PatchPair& each) { return answer_lacks_space(tokenizer, each); });
  if (pair == pairs.end()) return;
  spdlog::warn(
      R"(the answer "{0}" would join the prompt's last word. The next word is " {0}", with a space.)",
      printable(tokenizer.bytes(pair->answer)));
}

// The names of a sweep's positions: the tokens of the first of the longest clean prompts.
std::vector<std::string> position_names(const Tokenizer& tokenizer, std::span<const PatchPair> pairs) {
  const PatchPair& longest = *std::ranges::max_element(pairs, {}, length_of);
  const size_t shortest = length_of(*std::ranges::min_element(pairs, {}, length_of));
  if (shortest != length_of(longest)) {
    spdlog::warn(
        "the pairs have from {} to {} tokens. Positions count from the start, so they may not line up.",
        shortest, length_of(longest));
  }
  return tokenizer.transcribe(longest.clean).tokens;
}

class Patch final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    options.group("Experiment");
    files_.declare_input(options, "Rows with clean, corrupt, answer and wrong (stdin)");
    options.value("--site", "SITE", "By head: q, k, v, pattern or z (z). By position: resid, attn or mlp",
                  [this](const std::string& name) { site_ = find_patch_site(name); });
    declare_bos(options, bos_);
    files_.declare_output(options);
  }

  int run() override {
    if (!files_.has_input() && is_terminal(Stream::in)) throw NeedsHelp();
    const Engine& engine = model_.open();
    const Model& model = engine.model();
    files_.open(model);
    std::vector<PatchPair> pairs;
    files_.read_rows({.needed = {{"clean", "corrupt", "answer", "wrong"}}},
                     [&](const Json& row) { pairs.push_back(parse_pair(model, row, bos_)); });
    warn_of_missing_space(model.tokenizer, pairs);
    const std::vector<std::string> tokens =
        site_.by_head() ? std::vector<std::string>() : position_names(model.tokenizer, pairs);

    const Stopwatch stopwatch;
    const PatchEffects effects = sweep_patches(model.weights, pairs, site_, engine.compute(),
                                               engine.options().hook.get(), show_progress());
    stats().info("sweep   {:.3f} s", stopwatch.seconds());
    files_.deliver(files_.wants_json() ? effects_json(effects, tokens) : effects_table(effects, tokens),
                   [&] { return effects_svg(effects, tokens, describe_subject(engine)); });
    return 0;
  }

 private:
  ModelOptions model_;
  ExperimentFiles files_;
  PatchSite site_ = find_patch_site("z");
  std::optional<bool> bos_;
};

}  // namespace

const CommandEntry patch_command{
    "patch",
    "Find the heads and positions that carry an answer, by activation patching",
    {"attn-run patch -m openai-community/gpt2 --input pairs.jsonl --bos --site z --plot heads.svg",
     "attn-run patch -m openai-community/gpt2 --input pairs.jsonl --bos --site resid --json"},
    make_command<Patch>};

}  // namespace attn_run
