#include <cmath>
#include <numeric>

#include "attn_run/convert/convert.h"
#include "convert/closeness.h"
#include "convert/replay.h"
#include "loader/model_copy.h"
#include "loader/recorded.h"
#include "support/catch.h"

using namespace attn_run;

namespace {

// A fixture's text with PyTorch's results; see tools/make_encoder_fixtures.py.
struct RecordedText {
  RecordedText(const std::string& name, const Config& config) {
    const Safetensors file = open_safetensors(test::fixture(name) / "expected.safetensors");
    test::Tokens types;
    test::read_recorded(file, "types", types);
    test::read_recorded(file, "source_ids", config.has(Stack::decoder) ? text.source : text.tokens);
    if (config.has(Stack::decoder)) {
      test::read_recorded(file, "target_ids", text.tokens);
    } else {
      text.types.assign(types.begin(), types.end());
    }
    test::read_recorded(file, config.head == Head::none ? "states" : "logits", results);
    for (size_t position = (text.tokens.size() - 1) % 8; position < text.tokens.size(); position += 8)
      text.judged.push_back(position);
    if (config.head == Head::labels) text.judged = {0};
  }

  // The same results from a replay, in which the text comes after enough others to fill a step.
  test::Values replayed(const Weights& weights) const {
    Text other = text;
    other.tokens.resize(9);
    Texts texts(9, other);
    texts.push_back(text);
    Replay replay(weights, {2}, texts);
    replay.run_all();
    std::vector<size_t> tokens = text.judged;
    for (size_t& token : tokens) token += 81;
    const ConstRows rows =
        weights.config.head == Head::none
            ? replay.states().slice({81, replay.states().rows}).columns_from(0, weights.config.width)
            : replay.logits(tokens);
    test::Values values;
    for (size_t r = 0; r < rows.rows; ++r) values.insert(values.end(), rows[r].begin(), rows[r].end());
    return values;
  }

  Text text;
  test::Values results;
};

double product_of(const test::Values& a, const test::Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double cosine_of(const test::Values& a, const test::Values& b) {
  return product_of(a, b) / std::sqrt(product_of(a, a) * product_of(b, b));
}

// Finished replays of a fixture, and of the same with one weight changed.
struct ChangedModel {
  ChangedModel(const char* name, const char* tensor, float value) : folder(name), original(folder.load()) {
    folder.plant(tensor, value);
    Texts texts;
    for (const char* text : {"The ferry left at dawn.", "Nobody spoke", "of 1,204 reasons", "to turn back."})
      texts.push_back({.tokens = original.tokenizer.encode(text), .judged = {0}});
    changed = folder.load();
    truth.emplace(original.weights, Compute{}, texts).run_all();
    other.emplace(changed->weights, Compute{}, texts).run_all();
  }

  test::ModelCopy folder;
  Model original;
  std::optional<Model> changed;
  std::optional<Replay> truth;
  std::optional<Replay> other;
};

const std::vector<std::string> with_encoders{"bert",       "bert_labels", "xlm_roberta",
                                             "distilbert", "mpnet",       "t5",
                                             "flan_t5",    "bart",        "original_translator"};

}  // namespace

TEST_CASE("an encoder or encoder-decoder that is replayed a layer at a time gives PyTorch's results") {
  const std::string name = GENERATE(from_range(with_encoders));
  CAPTURE(name);
  const Model model = load_original(test::fixture(name), Precision::q8, {});
  const RecordedText recorded(name, model.config());
  CHECK(test::largest_difference(recorded.replayed(model.weights), recorded.results) < test::logit_tolerance);
}

TEST_CASE("every encoder and encoder-decoder converts to q8, and stays close to PyTorch's results") {
  const std::string name = GENERATE(from_range(with_encoders));
  CAPTURE(name);
  const Conversion conversion =
      convert_model(load_original(test::fixture(name), Precision::q8, {}), Precision::q8, {}, no_progress);
  const Model& model = conversion.model;
  CHECK(conversion.kept_exact.size() < 2 * model.config().layers());
  CHECK(model.cosine.has_value() == (name == "mpnet"));
  CHECK(model.correlation.has_value() == (name == "xlm_roberta"));
  CHECK(model.kl.has_value() == (!model.cosine && !model.correlation));
  const RecordedText recorded(name, model.config());
  const double error = test::largest_difference(recorded.replayed(model.weights), recorded.results);
  CHECK(error > test::logit_tolerance);
  const double mean_square =
      product_of(recorded.results, recorded.results) / static_cast<double>(recorded.results.size());
  CHECK(error < 0.2 * std::sqrt(mean_square));
}

TEST_CASE("an encoder's conversion is the same on any thread count, and m.bin records its closeness") {
  const std::string name = GENERATE("mpnet", "xlm_roberta", "t5");
  const Model original = load_model(test::fixture(name));
  const Model first = convert_model(original, Precision::q4, {}, no_progress).model;
  const test::TempFolder folder;
  OutputFile file(folder / "m.bin");
  save_model(convert_model(original, Precision::q4, {2}, no_progress).model, file);
  file.commit();
  const Model saved = load_model(folder / "m.bin");
  CHECK(content_hash(saved) == content_hash(first));
  CHECK(saved.cosine.value_or(0) == Approx(first.cosine.value_or(0)));
  CHECK(saved.correlation.value_or(0) == Approx(first.correlation.value_or(0)));
}

TEST_CASE("the closeness of states is the cosine of each text's pooled ones") {
  ChangedModel models("mpnet", "encoder.layer.0.output.dense.bias", 3);
  const Pooling pooling = GENERATE(Pooling::mean, Pooling::first, Pooling::last);
  double cosines = 0;
  size_t row = 0;
  for (const Text& text : models.truth->texts()) {
    test::Values first(models.truth->states().columns);
    test::Values second = first;
    for (size_t position = 0; position < text.tokens.size(); ++position, ++row) {
      if (pooling != Pooling::mean && position != (pooling == Pooling::first ? 0 : text.tokens.size() - 1))
        continue;
      add_scaled(1, models.truth->states()[row], first);
      add_scaled(1, models.other->states()[row], second);
    }
    cosines += cosine_of(first, second);
  }
  REQUIRE(cosines / 4 < 0.999);
  CHECK(Closeness(*models.truth, *models.other, {}, pooling).distance() ==
        Approx(1 - cosines / 4).epsilon(1e-3));
}

TEST_CASE("the closeness of single scores is their correlation") {
  ChangedModel models("xlm_roberta", "roberta.encoder.layer.0.output.dense.bias", 30);
  const auto centred_scores = [](Replay& replay) {
    test::Values scores;
    size_t row = 0;
    for (const Text& text : replay.texts()) {
      scores.push_back(replay.logits({&row, 1})[0][0]);
      row += text.tokens.size();
    }
    const float mean = std::accumulate(scores.begin(), scores.end(), 0.F) / 4;
    for (float& score : scores) score -= mean;
    return scores;
  };
  const double correlation = cosine_of(centred_scores(*models.truth), centred_scores(*models.other));
  REQUIRE(correlation < 0.999);
  CHECK(Closeness(*models.truth, *models.other, {}).distance() == Approx(1 - correlation).epsilon(1e-3));
}

TEST_CASE("a classifier that is sure of every text still shows the harm to its logits") {
  const test::ModelCopy folder("bert_labels");
  folder.plant("classifier.bias", 40);
  const Model sure = folder.load();
  folder.plant("classifier.bias", 41);
  const Model surer = folder.load();
  const Texts texts{{.tokens = sure.tokenizer.encode("The ferry left."), .judged = {0}}};
  Replay truth(sure.weights, {}, texts);
  Replay other(surer.weights, {}, texts);
  truth.run_all();
  other.run_all();
  const Closeness closeness(truth, other, {});
  CHECK(closeness.distance() < 1e-6);
  // From n equal logits to the same with one raised by 1.
  const auto labels = static_cast<double>(sure.config().outputs());
  CHECK(closeness.harm() == Approx(std::log((std::exp(1) + labels - 1) / labels) - 1 / labels).epsilon(1e-3));
}

TEST_CASE("an encoder with a NaN weight is not converted") {
  const test::ModelCopy folder("mpnet");
  folder.plant("encoder.layer.1.output.LayerNorm.bias", NAN);
  CHECK_THROWS_WITH(convert_model(folder.load(), Precision::q8, {}, no_progress), mentions("not finite"));
}

TEST_CASE("an encoder's m.bin opens whatever the size of its tokenizer") {
  const test::ModelCopy folder("bert");
  bool has_odd_size = false;
  for (const size_t length : {1, 17, 33}) {
    folder.patch("tokenizer_config.json",
                 Json{{"additional_special_tokens", {"<" + std::string(length, 'x') + ">"}}}.dump());
    const Model original = folder.load();
    has_odd_size |= original.tokenizer.tables().size() % 64 != 0;
    OutputFile file(folder / "m.bin");
    save_model(original, file);
    file.commit();
    CHECK(content_hash(load_model(folder / "m.bin")) == content_hash(original));
  }
  CHECK(has_odd_size);
}

TEST_CASE("an encoder's matrices that q4 hurts stay in q8") {
  const test::ModelCopy folder("flan_t5");
  folder.plant("decoder.final_layer_norm.weight", 10);  // which magnifies errors
  const Conversion conversion =
      convert_model(load_original(folder.path(), Precision::q4, {}), Precision::q4, {}, no_progress);
  const Weights& weights = conversion.model.weights;
  CHECK(conversion.model.kl < 0.15);  // the limit is met on other text than this figure's
  CHECK(!conversion.kept_q8.empty());
  for (size_t layer = 0; layer < weights.layers.size(); ++layer) {
    for_each_matrix(weights.layers[layer],
                    [&](const std::string& name, const Linear& matrix, Site /*input*/) {
                      const auto is_in = [&](const auto& names) {
                        return std::ranges::count(names, layer_tensor(layer, name)) > 0;
                      };
                      CHECK((matrix.format == PanelFormat::q8) == is_in(conversion.kept_q8));
                      CHECK(is_quantized(matrix.format) == !is_in(conversion.kept_exact));
                    });
  }
}
