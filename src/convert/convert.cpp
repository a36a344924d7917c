// Quantizing needs typical inputs, and so text. Writing and replaying it in f32 would take most of the time,
// and the whole original in memory. So there are two passes over the layers. The first makes a rough q8 model
// from a few tokens. That one writes what text the model can, and replays the text in the second pass, which
// replaces it layer by layer. The original runs only those few tokens and the held-out text.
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
  size_t calibration_tokens;
  double most_kl;
  double least_cosine;  // or correlation
};

constexpr Method rough_method{PanelFormat::q8, 0, 0.5};
constexpr Method q8_method{PanelFormat::q8, 640, 0.5};
// The weights' errors are much the greater in q4, so the gains lean to evening out the weights.
constexpr Method q4_method{PanelFormat::q4, 2048, 0.35};

constexpr Recipe q8_recipe{q8_method, q8_method, 768, 0.003, 0.999};
constexpr Recipe q4_recipe{q4_method, q8_method, 4608, 0.1, 0.99};

bool continues_text(const Config& config) {
  return config.head == Head::tokens && !config.has(Stack::encoder);
}

class Converter {
 public:
  Converter(const Model& original, const Recipe& recipe, const Compute& compute, const Progress& progress)
      : original_(original),
        exact_(original.weights),
        recipe_(recipe),
        compute_{compute.threads, compute.kernels, Backend::cpu},  // a GPU would round differently
        progress_(progress),
        measure_(measure_of(exact_.config)),
        pooling_(pooling_of(original)),
        most_harm_(measure_ == Measure::kl ? recipe.most_kl : 1 - recipe.least_cosine),
        supply_(
            (continues_text(exact_.config) ? sampled_texts : built_in_texts)(original, compute_, progress)),
        kinds_(parts_by_kind(exact_)),
        quantized_(exact_.layers.size() + 1) {
    for (const std::vector<Part>& kind : kinds_) all_.insert(all_.end(), kind.begin(), kind.end());
  }

  Conversion run() {
    quantize_roughly();
    const auto [held_out, calibrating] = supply_->main(with_quantized_matrices(), recipe_.calibration_tokens);
    Replay reference(exact_, compute_, held_out);
    {
      Replay calibration(with_quantized_matrices().weights, compute_, calibrating, Replay::Inputs::kept);
      quantize_layers(reference, calibration, recipe_, "Quantizing");
    }

    std::vector<Part> chosen = all_;
    Closeness closeness = compare(chosen, reference, progress_);
    if (is_too_far(closeness)) chosen = harmless_parts();
    if (chosen.size() < all_.size()) closeness = compare(chosen, reference, progress_);

    Conversion conversion{original_, closeness.same_top()};
    conversion.model.weights = assemble(base(), quantized_, chosen);
    if (measure_ == Measure::kl) conversion.model.kl = closeness.distance();
    if (measure_ == Measure::cosine) conversion.model.cosine = 1 - closeness.distance();
    if (measure_ == Measure::correlation) conversion.model.correlation = 1 - closeness.distance();
    if (finer_) conversion.kept_exact = finer_->kept_exact;
    for (const std::vector<Part>& kind : kinds_) {
      for (const Part& part : kind) {
        if (std::ranges::count(chosen, part.name, &Part::name) == 0)
          (finer_ ? conversion.kept_q8 : conversion.kept_exact).push_back(part.name);
      }
    }
    return conversion;
  }

 private:
  // What a part is unless it is chosen.
  const Weights& base() const { return finer_ ? finer_->model.weights : exact_; }

  void quantize_roughly() {
    Replay replay(exact_, compute_, supply_->rough(), Replay::Inputs::kept);
    quantize_layers(replay, replay, {rough_method, rough_method}, "Reading weights");
  }

  // The cache stays exact, since nothing has shown yet that 8 bits can hold it.
  Model with_quantized_matrices() const {
    std::vector<Part> matrices = all_;
    std::erase_if(matrices, [](const Part& part) { return part.matrix == nullptr; });
    Model model = original_;
    model.weights = assemble(exact_, quantized_, matrices);
    return model;
  }

  // Runs both replays, which may be one. The matrices come from `exact`, and their inputs from `calibration`.
  void quantize_layers(Replay& exact, Replay& calibration, const Recipe& recipe, std::string_view task) {
    for (size_t index = 0; index < exact_.layers.size(); ++index) {
      progress_(task, index, quantized_.size());
      const Layer& layer = exact.run(index);
      if (&calibration != &exact) calibration.run(index);
      TensorStore& store = quantized_[index] = {};
      for_each_matrix(layer, [&](const std::string& name, const Linear& matrix, Site /*input*/) {
        quantize_matrix(matrix, calibration.inputs(name), recipe.layers, layer_tensor(index, name), store,
                        compute_);
      });
    }
    TensorStore& store = quantized_.back() = {};
    for (const Part& part : all_) {
      if (part.layer != exact_.layers.size()) continue;
      const Rows inputs =
          part.matrix == &exact_.head ? calibration.head_inputs() : Rows{nullptr, 0, part.matrix->inputs};
      // Feedback moves errors to where the head's inputs do not go, but an encoder looks up whole columns.
      const bool skips_feedback =
          exact_.config.has(Stack::encoder) && part.matrix->panels == exact_.ends.embedding.panels;
      quantize_matrix(*part.matrix, inputs, skips_feedback ? rough_method : recipe.vocabulary, part.name,
                      store, compute_);
    }
    progress_(task, quantized_.size(), quantized_.size());
  }

  // How close the model stays to a finished replay of the original, with the `chosen` parts quantized.
  Closeness compare(Parts chosen, Replay& reference, const Progress& progress) const {
    Replay replay(assemble(base(), quantized_, chosen), compute_, reference.texts());
    replay.run_all(progress);
    return {reference, replay, compute_, pooling_};
  }

  // A lone token can diverge a hundred times as much as the rest, by chance. That is no reason for a long
  // search.
  bool is_too_far(const Closeness& closeness) const { return closeness.harm(10 * most_harm_) > most_harm_; }

  std::vector<Part> harmless_parts() {
    Replay reference(exact_, compute_, supply_->for_triage(with_quantized_matrices()));
    reference.run_all(progress_);
    // The few held-out tokens may have been unlucky.
    if (!is_too_far(compare(all_, reference, progress_))) return all_;
    // A model that continues text may be too large to convert twice, and to hold twice.
    if (recipe_.layers.format == PanelFormat::q4 && !continues_text(exact_.config)) fall_back_on_q8();
    const double least = finer_ ? compare({}, reference, progress_).harm() : 0;
    const auto harm = [&](Parts parts) { return compare(parts, reference, no_progress).harm() - least; };
    return triage(kinds_, std::max(most_harm_ - least, 0.0), harm, progress_);
  }

  // Then only the layers' matrices are left to decide, and of them only those that q8 can hold.
  void fall_back_on_q8() {
    finer_ = Converter(original_, q8_recipe, compute_, progress_).run();
    for (std::vector<Part>& kind : kinds_) {
      std::erase_if(kind, [&](const Part& part) {
        return part.matrix == nullptr || part.layer == exact_.layers.size() ||
               std::ranges::count(finer_->kept_exact, part.name) > 0;
      });
    }
    std::erase_if(kinds_, [](const std::vector<Part>& kind) { return kind.empty(); });
  }

  const Model& original_;
  const Weights& exact_;
  const Recipe& recipe_;
  Compute compute_;
  const Progress& progress_;
  Measure measure_;
  Pooling pooling_;
  double most_harm_;
  std::unique_ptr<TextSupply> supply_;
  std::vector<std::vector<Part>> kinds_;
  std::vector<Part> all_;
  QuantizedLayers quantized_;
  std::optional<Conversion> finer_;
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
  if (!conversion.kept_q8.empty())
    spdlog::info("left in q8, since q4 hurts them: {}", fmt::join(conversion.kept_q8, " "));
  const Model& model = conversion.model;
  if (model.kl) {
    spdlog::info(
        "KL divergence from the original is {:.2g} on held-out text, with the same top {} {:.1f}% of the "
        "time",
        *model.kl, model.config().head == Head::labels ? "label" : "token", 100 * conversion.same_top);
  }
  if (model.cosine)
    spdlog::info("the mean cosine to the original's vectors is {:.5f} on held-out text", *model.cosine);
  if (model.correlation)
    spdlog::info("the correlation with the original's scores is {:.5f} on held-out text", *model.correlation);
}

}  // namespace attn_run
