#include <algorithm>

#include "attn_run/report/experiments.h"
#include "command.h"
#include "experiment.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

size_t length_of(const PatchPair& pair) { return pair.clean.size(); }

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
    files_.declare_input(options, "Rows with clean, corrupt, answer and perhaps wrong (stdin)");
    options.value("--site", "SITE", "By head: q, k, v, pattern or z (z). By position: resid, attn or mlp",
                  [this](const std::string& name) { grid_.site = find_patch_site(name); });
    options.text("--heads", "HEADS", "Patch only these LAYER.HEAD, such as 9.9,9.6 or 7-9.*", heads_);
    options.flag("--by-position", "Patch each head at one position at a time", grid_.each_position);
    declare_bos(options, bos_);
    files_.declare_output(options);
  }

  int run() override {
    if (!files_.has_input() && is_terminal(Stream::in)) throw NeedsHelp();
    if (heads_ && !grid_.site.by_head())
      fail_usage("--heads needs a --site that heads have, but {} belongs to a whole layer", grid_.site.name);
    const Engine& engine = model_.open();
    const Model& model = engine.model();
    check_patchable(model.config());
    if (heads_) grid_.heads = in_setting("heads", [&] { return parse_head_set(*heads_, model.config()); });
    files_.open(model, inputs);
    std::vector<PatchPair> pairs;
    files_.read_rows({.needed = {{"clean", "corrupt", "answer"}}, .known = {"wrong"}},
                     [&](const Json& row) { add_pair(model, row, bos_, pairs); });
    const std::vector<std::string> tokens =
        grid_.by_position() ? position_names(model.tokenizer, pairs) : std::vector<std::string>();

    const Stopwatch stopwatch;
    const PatchEffects effects = sweep_patches(model.weights, pairs, grid_, engine.compute(),
                                               engine.options().hook.get(), show_progress());
    stats().info("sweep   {:.3f} s", stopwatch.seconds());
    files_.deliver(files_.wants_json() ? effects_json(effects, tokens) : effects_table(effects, tokens),
                   [&] { return effects_svg(effects, tokens, describe_subject(engine)); });
    return 0;
  }

 private:
  ModelOptions model_;
  ExperimentFiles files_;
  PatchGrid grid_{find_patch_site("z")};
  std::optional<std::string> heads_;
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
