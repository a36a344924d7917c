#include "attn_run/convert/convert.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/scoring.h"
#include "quantize.h"
#include "replay.h"
#include "triage.h"

namespace attn_run {
namespace {

struct Recipe {
  PanelFormat format;        // of the layers' matrices; the head and the embedding are always q8
  size_t calibration_texts;  // error feedback needs many more tokens than a matrix has inputs
  double most_kl;
};

constexpr Recipe q8_recipe{PanelFormat::q8, 24, 0.003};
constexpr Recipe q4_recipe{PanelFormat::q4, 108, 0.1};

constexpr size_t text_length = 192;
constexpr size_t triage_texts = 6;
constexpr size_t held_out_texts = 12;

TensorStore quantize_parts(const Weights& exact, Parts parts, Texts texts, PanelFormat format,
                           const Compute& compute, const Progress& progress) {
  TensorStore store;
  Replay replay(exact, compute, texts);
  for (size_t layer = 0; layer < exact.layers.size(); ++layer) {
    replay.run(layer);
    for (const Part& part : parts) {
      if (part.layer != layer || part.matrix == nullptr) continue;
      const bool is_vocabulary = part.matrix == &exact.head || part.matrix == &exact.embedding;
      const Rows inputs = part.input ? replay.inputs(*part.input) : Rows{nullptr, 0, part.matrix->inputs};
      quantize_matrix(*part.matrix, inputs, is_vocabulary ? PanelFormat::q8 : format, part.name, store,
                      compute);
    }
    progress("Quantizing", layer + 1, exact.layers.size());
  }
  return store;
}

Conversion quantize_model(const Model& original, const Recipe& recipe, const Compute& compute,
                          const Progress& progress) {
  const Weights& exact = original.weights;
  // Positions that are added to the residual must all be seen, or error feedback piles errors on the unseen
  // ones. So for such a model, the sampled texts are joined into rows that fill its context.
  const size_t sampled_length = std::min(text_length, exact.config.context);
  const size_t length = exact.config.positions == Positions::rotary
                            ? sampled_length
                            : std::min(exact.config.context, recipe.calibration_texts * text_length);
  const auto rows_for = [&](size_t texts) { return divide_up(texts * text_length, length); };
  const Range calibration{0, rows_for(recipe.calibration_texts)};
  const Range held_out{calibration.end, calibration.end + rows_for(held_out_texts)};
  const std::vector<TokenId> tokens = sample_text(
      original, compute, divide_up(held_out.end * length, sampled_length), sampled_length, progress);
  const Texts texts{tokens.data(), held_out.end, length};

  const std::vector<std::vector<Part>> kinds = parts_by_kind(exact);
  std::vector<Part> all;
  for (const std::vector<Part>& kind : kinds) all.insert(all.end(), kind.begin(), kind.end());
  const TensorStore quantized =
      quantize_parts(exact, all, texts.slice(calibration), recipe.format, compute, progress);
  const auto compare = [&](Parts chosen, Range rows, const Progress& report) {
    return score_text(assemble(exact, quantized, chosen), &exact,
                      {texts[rows.begin].data(), rows.size() * length}, {length, length},
                      {.compute = compute}, report);
  };

  std::vector<Part> chosen = all;
  TextScore score = compare(chosen, held_out, progress);
  if (score.kl > recipe.most_kl) {
    const auto harm = [&](Parts parts) {
      return compare(parts, {0, rows_for(triage_texts)}, no_progress).kl;
    };
    chosen = triage(kinds, recipe.most_kl, harm, progress);
    score = compare(chosen, held_out, progress);
  }

  Conversion conversion{original, score.same_top};
  conversion.model.weights = assemble(exact, quantized, chosen);
  conversion.model.kl = score.kl;
  for (const Part& part : all) {
    if (std::ranges::count(chosen, part.name, &Part::name) == 0) conversion.kept_exact.push_back(part.name);
  }
  return conversion;
}

}  // namespace

Conversion convert_model(const Model& original, Precision precision, const Compute& compute,
                         const Progress& progress) {
  if (original.precision != precision_names[0]) {
    fail("{} is already {}. Convert the model that it was made from: {}", printable(original.name),
         original.precision, printable(original.source));
  }
  Conversion conversion =
      precision == Precision::exact
          ? Conversion{original}
          : quantize_model(original, precision == Precision::q8 ? q8_recipe : q4_recipe, compute, progress);
  conversion.model.precision = precision_names[static_cast<size_t>(precision)];
  if (original.source.empty()) conversion.model.source = original.name;
  return conversion;
}

}  // namespace attn_run
