#include "attn_run/convert/convert.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "attn_run/base/hash.h"
#include "attn_run/generate/scoring.h"
#include "attn_run/loader/loader.h"
#include "convert/closeness.h"
#include "convert/feedback.h"
#include "convert/replay.h"
#include "convert/rounding.h"
#include "convert/triage.h"
#include "loader/model_copy.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

// Each column is mostly its neighbour, as channels of real activations are correlated.
Dense random_matrix(size_t rows, size_t columns, float correlation) {
  Dense matrix(rows, columns);
  for (size_t r = 0; r < rows; ++r) {
    for (size_t c = 0; c < columns; ++c) {
      const float noise = static_cast<float>(random_bits(rows + r, c) % 2001) / 1000 - 1;
      matrix[r][c] = noise + (c > 0 ? correlation * matrix[r][c - 1] : 0);
    }
  }
  return matrix;
}

// The mean squared error of inputs * weights, once the weights are rounded.
double rounding_error(ConstRows inputs, ConstRows weights, ConstRows feedback, PanelFormat format) {
  const Buffer panel(panel_bytes(format, weights.rows));
  const Dense scratch(weights.rows, panel_width);
  copy_rows(weights, scratch);
  const ColumnTotals totals = round_with_feedback(choose_kernels(), scratch, feedback, format, panel.as());
  const std::vector<float> ones(weights.rows, 1);
  const Linear linear{format,  weights.rows, panel_width, panel.as().data(),
                      nullptr, ones.data(),  nullptr,     totals.scales.data()};
  double squares = 0;
  std::vector<float> column(weights.rows);
  for (size_t c = 0; c < panel_width; ++c) {
    // Reading a column rotates it, and rotating twice multiplies by 64.
    choose_kernels().read_column(linear, c, column.data());
    choose_kernels().hadamard(column.data(), column.size());
    for (size_t r = 0; r < inputs.rows; ++r) {
      double error = 0;
      for (size_t i = 0; i < weights.rows; ++i) error += inputs[r][i] * (column[i] / 64 - weights[i][c]);
      squares += error * error;
    }
  }
  return squares / static_cast<double>(inputs.rows * panel_width);
}

double column_product(ConstRows x, size_t i, size_t j) {
  double sum = 0;
  for (size_t r = 0; r < x.rows; ++r) sum += static_cast<double>(x[r][i]) * x[r][j];
  return sum;
}

Text random_text(const Model& model, size_t length, size_t seed = 0) {
  Text text;
  for (size_t position = 0; position < length; ++position) {
    text.tokens.push_back(common_token(model, seed * length + position));
    if (position > 0) text.judged.push_back(position);
  }
  return text;
}

double kl_on_other_text(const Model& converted, const Model& original) {
  const std::vector<TokenId> text = original.tokenizer.encode(
      "The ferry left at dawn, and by noon the harbour was only a grey line behind it. Nobody on board spoke "
      "of 1,204 reasons to turn back.");
  return score_text(converted.weights, &original.weights, text, {512, 512}, {}, no_progress).kl;
}

}  // namespace

TEST_CASE("a Cholesky factor multiplies back to its matrix") {
  const Dense x = random_matrix(640, 192, 0.5);
  const Dense u(x.columns, x.columns);
  for (size_t i = 0; i < x.columns; ++i) {
    for (size_t j = 0; j < x.columns; ++j) u[i][j] = static_cast<float>(column_product(x, i, j));
  }
  cholesky(u, {2});
  double worst = 0;
  for (size_t i = 0; i < x.columns; i += 5) {
    for (size_t j = i; j < x.columns; ++j)
      worst = std::max(worst, std::abs(column_product(x, i, j) - column_product(u.slice({0, i + 1}), i, j)));
  }
  CHECK(worst < 1e-3);  // of sums near 300
}

TEST_CASE("Gram matrices from 8-bit products are close to x^T x, in every segment") {
  const Dense x = random_matrix(200, 448, 0.5);
  const Dense squares = gram_matrices(x, 320, {2});
  REQUIRE(squares.columns == 256);
  double worst = 0;
  for (size_t i = 0; i < x.columns; i += 3) {
    for (size_t j = i; j < (i < 256 ? 256 : x.columns); ++j)
      worst = std::max(worst, std::abs(squares[i][j % 256] - column_product(x, i, j)));
  }
  // Sums reach 90. Samples of deviation 0.67 get noise of 0.0045, which gives a sum a deviation of 0.06.
  CHECK(worst < 0.4);
}

TEST_CASE("error feedback beats rounding to the nearest code") {
  const auto [format, step] =
      GENERATE(std::pair{PanelFormat::q4, 2.0 / 15}, std::pair{PanelFormat::q8, 1.04 / 127});
  const Dense inputs = random_matrix(640, 448, 0.95F);
  const Dense weights = random_matrix(448, panel_width, 0);
  const Dense no_feedback(448, 448);
  for (size_t i = 0; i < 448; ++i) no_feedback[i][i] = 1;
  const double nearest = rounding_error(inputs, weights, no_feedback, format);
  // Inputs have a variance of 1 / (3 (1 - 0.95^2)), and a fitted grid must beat a plain step.
  CHECK(nearest < 448 * 3.42 * step * step / 12);
  CHECK(rounding_error(inputs, weights, error_feedback(inputs, 256, {}), format) < nearest / 4);
}

TEST_CASE("triage finds the harmful parts, and leaves the rest quantized") {
  const Linear matrix{.inputs = 64, .outputs = 64};
  std::vector<std::vector<Part>> kinds(3);
  for (size_t i = 0; i < 90; ++i) kinds[i / 30].push_back({std::to_string(i), i % 30, &matrix});
  const auto harm = [](Parts parts) {
    double sum = 0;
    for (const Part& part : parts) sum += part.name == "7" || part.name == "88" ? 0.5 : 0.001;
    return sum;
  };
  const std::vector<Part> chosen = triage(kinds, 0.1, harm, no_progress);
  CHECK(chosen.size() == 88);
  CHECK(harm(chosen) == Approx(0.088));
  CHECK(harm(triage(kinds, 0.01, harm, no_progress)) <= 0.01);
}

TEST_CASE("every family converts to q8, and stays close on text that convert never saw") {
  for (const char* family :
       {"gpt2", "llama", "llama3", "gpt_neox", "qwen2", "qwen3", "mistral", "gemma3", "original", "gpt_neo",
        "smollm3", "granite4", "phi3", "olmo2", "gemma2", "lfm2", "qwen3_5"}) {
    INFO(family);
    const Model original = load_model(test::fixture(family));
    const Conversion conversion = convert_model(original, Precision::q8, {}, no_progress);
    CHECK(conversion.kept_exact.size() < 2 * original.config().layers());
    CHECK(conversion.model.kl > 0);
    CHECK(kl_on_other_text(conversion.model, original) < 0.004);
  }
}

TEST_CASE("a model whose cache is all state converts") {
  const test::ModelCopy folder("qwen3_5");
  folder.patch("config.json", R"({"num_hidden_layers": 1, "layer_types": ["linear_attention"]})");
  test::rewrite(folder / "model.safetensors", [](Safetensors& file) {
    std::erase_if(file.tensors, [](const auto& entry) {
      return entry.first.starts_with("model.layers.") && !entry.first.starts_with("model.layers.0.");
    });
  });
  const Model original = folder.load();
  CHECK(kl_on_other_text(convert_model(original, Precision::q8, {}, no_progress).model, original) < 0.004);
}

TEST_CASE("a huge key bias or residual survives 8 bits, and a NaN weight is an error") {
  const auto planted = [](const char* family, const char* tensor, float value) {
    const test::ModelCopy folder(family);
    folder.plant(tensor, value);
    return folder.load();
  };
  for (const Model& model : {planted("qwen2", "model.layers.0.self_attn.k_proj.bias", 500),
                             planted("gpt2", "transformer.h.0.mlp.c_proj.bias", 1e5)}) {
    CHECK(kl_on_other_text(convert_model(model, Precision::q8, {}, no_progress).model, model) < 0.004);
  }
  const Model broken = planted("gpt2", "transformer.h.0.mlp.c_proj.bias", NAN);
  CHECK_THROWS_WITH(kl_on_other_text(broken, broken), mentions("not finite"));
  CHECK_THROWS_WITH(convert_model(broken, Precision::q8, {}, no_progress), mentions("not finite"));
}

TEST_CASE("a replay a layer at a time gives the logits of the whole model") {
  for (const char* family : {"gpt2", "gpt_neox", "gemma3", "original", "lfm2", "qwen3_5"}) {
    INFO(family);
    const Model whole = load_model(test::fixture(family));
    const Model by_layer = load_original(test::fixture(family), Precision::q8, {});
    REQUIRE(by_layer.weights.unread.size() == 4 * whole.config().layers());
    Texts texts;
    for (size_t index = 0; index < 10; ++index)
      texts.push_back(random_text(whole, 40, index));  // over a step
    Replay replay(by_layer.weights, {2}, texts);
    replay.run_all();
    std::vector<size_t> last_text(40);
    std::iota(last_text.begin(), last_text.end(), 360);
    const ConstRows logits = replay.logits(last_text);
    test::Values replayed;
    for (size_t r = 0; r < logits.rows; ++r)
      replayed.insert(replayed.end(), logits[r].begin(), logits[r].end());
    CHECK(replayed == test::logits(whole.weights, texts[9].tokens));
  }
}

TEST_CASE("a model that is read a layer at a time converts as it does whole, with its exact parts") {
  const test::ModelCopy folder("qwen2");
  folder.plant("model.layers.0.self_attn.k_proj.bias", 500);
  const Conversion whole = convert_model(folder.load(), Precision::q8, {}, no_progress);
  const Model original = load_original(folder.path(), Precision::q8, {});
  const Model by_layer = convert_model(original, Precision::q8, {}, no_progress).model;
  CHECK(!whole.kept_exact.empty());
  CHECK(content_hash(by_layer) == content_hash(whole.model));
  // Here no matrix is quantized, so each must be read.
  CHECK(content_hash(convert_model(original, Precision::exact, {}, no_progress).model) ==
        content_hash(folder.load()));
}

TEST_CASE("weights that are rewritten during a conversion end it") {
  const test::ModelCopy folder("llama");
  const Model original = load_original(folder.path(), Precision::q8, {});
  const std::filesystem::path weights = folder / "model.safetensors";
  const auto touch = [&](std::string_view task, uint64_t /*done*/, uint64_t /*total*/) {
    if (task == "Quantizing") last_write_time(weights, last_write_time(weights) + std::chrono::seconds(1));
  };
  CHECK_THROWS_WITH(convert_model(original, Precision::q8, {}, touch), mentions("was written to"));
}

TEST_CASE("a conversion is the same on any CPU target and thread count, and after saving") {
  const Model original = load_model(test::fixture("llama"));
  for (const Precision precision : {Precision::exact, Precision::q8, Precision::q4}) {
    const Model first = convert_model(original, precision, {}, no_progress).model;
    const std::vector<const Kernels*> targets = usable_kernels();
    // The last target is portable, and too slow for this.
    const Compute other{2, targets[targets.size() > 1 ? targets.size() - 2 : 0]};
    CHECK(content_hash(convert_model(original, precision, other, no_progress).model) == content_hash(first));
    CHECK(kl_on_other_text(first, original) < 0.12);

    const test::TempFolder folder;
    OutputFile file(folder / "m.bin");
    save_model(first, file);
    file.commit();
    const Model saved = load_model(folder / "m.bin");
    CHECK(content_hash(saved) == content_hash(first));
    if (precision != Precision::exact)
      CHECK_THROWS_WITH(convert_model(saved, precision, {}, no_progress), mentions("is already"));
  }
}

TEST_CASE("closeness is the KL divergence of the judged positions, and can be capped") {
  const Model original = load_model(test::fixture("llama"));
  const test::ModelCopy changed("llama");
  changed.plant("model.norm.weight", 9);
  const Model other = changed.load();
  const Text text = random_text(original, 120);
  Replay truth(original.weights, {}, {text});
  Replay replay(other.weights, {}, {text});
  truth.run_all();
  replay.run_all();
  const Closeness closeness(truth, replay, {2});

  // Scoring takes a token more, whose own prediction it leaves out.
  std::vector<TokenId> scored = text.tokens;
  scored.push_back(0);
  const auto total = [&](size_t positions) {
    const auto start = std::span(scored).first(positions + 1);
    return score_text(other.weights, &original.weights, start, {512, 512}, {}, no_progress).kl *
           static_cast<double>(positions);
  };
  CHECK(closeness.distance() == Approx((total(120) - total(1)) / 119));
  CHECK(closeness.harm(closeness.distance()) < 0.9 * closeness.distance());
}
