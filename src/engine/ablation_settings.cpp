#include "ablation_settings.h"

#include "attn_run/formats/rows.h"
#include "attn_run/inspect/text_rows.h"

namespace attn_run {
namespace {

std::vector<std::vector<TokenId>> read_baseline(const Model& model, const std::string& file) {
  std::vector<std::vector<TokenId>> texts;
  for_each_row(file, {.needed = text_columns()},
               [&](const Json& row) { texts.push_back(text_ids(model, row_prompt(row), std::nullopt)); });
  return texts;
}

}  // namespace

std::shared_ptr<Ablation> make_ablation(const Model& model, const EngineOptions& options,
                                        const RunnerOptions& runner) {
  if (!options.ablate && (options.ablate_with || options.baseline))
    fail_usage("`ablate` must name the heads or FFNs that `ablate_with` and `baseline` are for");
  if (options.ablate_with == Replacement::mean && !options.baseline)
    fail_usage("`baseline` must name a file of texts to take the mean over");
  if (options.ablate_with == Replacement::zero && options.baseline)
    fail_usage("`ablate_with` is zero, so there is no use for `baseline`");
  if (!options.ablate) return nullptr;

  const Config& config = model.config();
  const AttentionKind kind = choose_kind(config, options.stack);
  auto ablation =
      in_setting("ablate", [&] { return std::make_shared<Ablation>(*options.ablate, config, kind); });
  if (!options.baseline) return ablation;
  if (config.is_encoder_decoder() && kind != AttentionKind::encoder) {
    fail_usage(
        "`baseline` has texts for the encoder alone, so a {} model's decoder has no mean. Set `stack` to "
        "encoder, or ablate with zero.",
        config.family);
  }
  const auto texts = in_setting("baseline", [&] { return read_baseline(model, *options.baseline); });
  ablation->means = std::make_shared<MeanOutputs>(
      measure_means(model.weights, layers_of(config, kind), texts, runner, options.progress));
  return ablation;
}

}  // namespace attn_run
