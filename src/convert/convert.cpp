// Quantizing needs typical inputs, and so text, which the model writes itself. Sampling and replaying it in
// f32 would take most of the time, and the whole original in memory. So there are two passes over the layers.
// The first makes a rough q8 model from a few random tokens. That one writes the text, and replays it in the
// second pass, which replaces it layer by layer. The original runs only the random tokens and the held-out
// text.
#include "attn_run/convert/convert.h"

#include <spdlog/fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "closeness.h"
#include "quantize.h"
#include "replay.h"
#include "triage.h"

namespace attn_run {
namespace {

struct Recipe {
  Method layers;
  Method vocabulary;  // the head and the embedding
  size_t calibration_rows;
  double most_kl;
};

constexpr Method rough_method{PanelFormat::q8, 0, 0.5};
constexpr Method q8_method{PanelFormat::q8, 640, 0.5};
// The weights' errors are much the greater in q4, so the gains lean to evening out the weights.
constexpr Method q4_method{PanelFormat::q4, 2048, 0.35};

constexpr Recipe q8_recipe{q8_method, q8_method, 4, 0.003};
constexpr Recipe q4_recipe{q4_method, q8_method, 24, 0.1};

constexpr size_t rough_tokens = 48;
// Short texts are quick to sample, since many share each step, and they vary more. Several make a row.
constexpr size_t text_length = 64;
constexpr size_t row_length = 3 * text_length;
constexpr size_t held_out_rows = 2;
constexpr size_t triage_rows = 4;

Texts in_rows(std::span<const TokenId> tokens, size_t length) {
  return {tokens.data(), tokens.size() / length, length};
}

class Converter {
 public:
  Converter(const Model& original, const Recipe& recipe, const Compute& compute, const Progress& progress)
      : original_(original),
        exact_(original.weights),
        recipe_(recipe),
        compute_{compute.threads, compute.kernels, Backend::cpu},  // a GPU would round differently
        progress_(progress),
        kinds_(parts_by_kind(exact_)),
        quantized_(exact_.layers.size() + 1) {
    for (const std::vector<Part>& kind : kinds_) all_.insert(all_.end(), kind.begin(), kind.end());
  }

  Conversion run() {
    quantize_roughly();
    const size_t length = within_context(row_length);
    const size_t held_out = held_out_rows * length;
    const std::vector<TokenId> tokens =
        sample(held_out + round_up(recipe_.calibration_rows * row_length, calibration_length(row_length)));
    Replay reference(exact_, compute_, in_rows(std::span(tokens).first(held_out), length));
    {
      Replay calibration(with_quantized_matrices(), compute_,
                         in_rows(std::span(tokens).subspan(held_out), calibration_length(row_length)),
                         Replay::Inputs::kept);
      quantize_layers(reference, calibration, recipe_, "Quantizing");
    }

    std::vector<Part> chosen = all_;
    Closeness closeness = compare(chosen, reference, progress_);
    if (is_too_far(closeness)) chosen = harmless_parts();
    if (chosen.size() < all_.size()) closeness = compare(chosen, reference, progress_);

    Conversion conversion{original_, closeness.same_top()};
    conversion.model.weights = assemble(exact_, quantized_, chosen);
    conversion.model.kl = closeness.kl();
    for (const Part& part : all_) {
      if (std::ranges::count(chosen, part.name, &Part::name) == 0) conversion.kept_exact.push_back(part.name);
    }
    return conversion;
  }

 private:
  size_t within_context(size_t length) const { return std::min(length, exact_.config.context); }

  // Positions that are added to the residual must all be seen, or errors pile up on the unseen ones. So for
  // such a model, rows fill the context.
  size_t calibration_length(size_t usual) const {
    constexpr size_t longest_row = 4096;
    return within_context(exact_.config.positions == Positions::rotary ? usual : longest_row);
  }

  void quantize_roughly() {
    const std::vector<TokenId> tokens = random_text(original_, calibration_length(rough_tokens));
    Replay replay(exact_, compute_, in_rows(tokens, tokens.size()), Replay::Inputs::kept);
    quantize_layers(replay, replay, {rough_method, rough_method}, "Reading weights");
  }

  // The cache stays exact, since nothing has shown yet that 8 bits can hold it.
  Weights with_quantized_matrices() const {
    std::vector<Part> matrices = all_;
    std::erase_if(matrices, [](const Part& part) { return part.matrix == nullptr; });
    return assemble(exact_, quantized_, matrices);
  }

  // New texts, end to end.
  std::vector<TokenId> sample(size_t token_count) {
    Model writer = original_;
    writer.weights = with_quantized_matrices();
    const size_t length = within_context(text_length);
    const Range texts{texts_sampled_, texts_sampled_ + divide_up(token_count, length)};
    texts_sampled_ = texts.end;
    std::vector<TokenId> tokens = sample_text(writer, compute_, texts, length, progress_);
    tokens.resize(token_count);
    return tokens;
  }

  // Runs both replays, which may be one. The matrices come from `exact`, and their inputs from `calibration`.
  void quantize_layers(Replay& exact, Replay& calibration, const Recipe& recipe, std::string_view task) {
    for (size_t index = 0; index < exact_.layers.size(); ++index) {
      progress_(task, index, quantized_.size());
      const Layer& layer = exact.run(index);
      if (&calibration != &exact) calibration.run(index);
      TensorStore& store = quantized_[index] = {};
      for (const LayerMatrix& matrix : layer_matrices) {
        quantize_matrix(matrix.in(layer), calibration.inputs(matrix.input), recipe.layers,
                        layer_tensor(index, matrix.name), store, compute_);
      }
    }
    TensorStore& store = quantized_.back() = {};
    for (const Part& part : all_) {
      if (part.layer != exact_.layers.size()) continue;
      const Rows inputs =
          part.matrix == &exact_.head ? calibration.head_inputs() : Rows{nullptr, 0, part.matrix->inputs};
      quantize_matrix(*part.matrix, inputs, recipe.vocabulary, part.name, store, compute_);
    }
    progress_(task, quantized_.size(), quantized_.size());
  }

  // How close the model stays to a finished replay of the original, with the `chosen` parts quantized.
  Closeness compare(Parts chosen, Replay& reference, const Progress& progress) const {
    Replay replay(assemble(exact_, quantized_, chosen), compute_, reference.texts());
    replay.run_all(progress);
    return {reference, replay, compute_};
  }

  // A lone token can diverge a hundred times as much as the rest, by chance. That is no reason for a long
  // search.
  bool is_too_far(const Closeness& closeness) const {
    return closeness.kl(10 * recipe_.most_kl) > recipe_.most_kl;
  }

  // The text is new, since errors are smaller on what calibrated the model, and its rows are long, since a
  // cache's errors grow with depth.
  std::vector<Part> harmless_parts() {
    const std::vector<TokenId> tokens = sample(triage_rows * row_length);
    Replay reference(exact_, compute_, in_rows(tokens, within_context(2 * row_length)));
    reference.run_all(progress_);
    const auto harm = [&](Parts parts) { return compare(parts, reference, no_progress).kl(); };
    // The few held-out tokens may have been unlucky.
    if (!is_too_far(compare(all_, reference, progress_))) return all_;
    return triage(kinds_, recipe_.most_kl, harm, progress_);
  }

  const Model& original_;
  const Weights& exact_;
  const Recipe& recipe_;
  Compute compute_;
  const Progress& progress_;
  std::vector<std::vector<Part>> kinds_;
  std::vector<Part> all_;
  QuantizedLayers quantized_;
  size_t texts_sampled_ = 0;
};

}  // namespace

Model load_original(const std::string& name, Precision precision, LoadOptions options) {
  options.decode_gguf = true;
  options.by_layer = precision != Precision::exact;
  return load_model(name, options);
}

Conversion convert_model(const Model& original, Precision precision, const Compute& compute,
                         const Progress& progress) {
  check_is_exact(original);
  Conversion conversion =
      precision == Precision::exact
          ? Conversion{original}
          : Converter(original, precision == Precision::q8 ? q8_recipe : q4_recipe, compute, progress).run();
  conversion.model.weights = read_whole(conversion.model.weights);
  conversion.model.precision = name_of(precision);
  if (original.source.empty()) conversion.model.source = original.name;
  return conversion;
}

void check_is_exact(const Model& model) {
  if (model.precision == name_of(Precision::exact)) return;
  fail("{} is already {}. For another precision, give the model that it was made from: {}",
       printable(model.name), model.precision, printable(model.source));
}

void log_conversion(const Conversion& conversion) {
  if (!conversion.kept_exact.empty())
    spdlog::info("left exact, since quantizing them hurts: {}", fmt::join(conversion.kept_exact, " "));
  if (!conversion.model.kl) return;
  spdlog::info(
      "KL divergence from the original is {:.2g} on held-out text, with the same top token {:.1f}% of the "
      "time",
      *conversion.model.kl, 100 * conversion.same_top);
}

}  // namespace attn_run
