#include "attn_run/attention/page_tables.h"
#include "attn_run/loader/loader.h"
#include "recorded.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// See tools/make_encoder_fixtures.py.
struct RecordedEncoder {
  explicit RecordedEncoder(const std::string& name) {
    const Safetensors file = open_safetensors(fixture(name) / "expected.safetensors");
    read_recorded(file, "source_ids", source);
    read_recorded(file, "types", types);
    if (file.tensors.contains("target_ids")) read_recorded(file, "target_ids", target);
    if (file.tensors.contains("states")) read_recorded(file, "states", states);
    if (file.tensors.contains("logits")) read_recorded(file, "logits", logits);
  }

  Tokens source;
  Tokens types;
  Tokens target;
  Values states;
  Values logits;
};

Values flattened(ConstRows rows) {
  Values values;
  for (size_t r = 0; r < rows.rows; ++r) values.insert(values.end(), rows[r].begin(), rows[r].end());
  return values;
}

// Runs the recorded source after `neighbours` shorter ones, and then any target in chunks.
struct EncoderRun {
  EncoderRun(const Weights& weights, const RecordedEncoder& recorded, const Compute& compute,
             uint32_t neighbours, size_t chunk) {
    const Config& config = weights.config;
    const auto length = static_cast<uint32_t>(recorded.source.size());
    const PageTables pages(neighbours + 2, length);
    Decoder decoder(weights, compute, pages.total_pages());
    std::vector<Row> rows;
    for (uint32_t sequence = 0; sequence <= neighbours; ++sequence) {
      const uint32_t size = sequence == neighbours ? length : 1 + 7 * sequence;
      for (uint32_t position = 0; position < size; ++position) {
        rows.push_back({sequence, position, recorded.source[position], sequence == neighbours,
                        pages.of(sequence), size, nullptr, static_cast<uint8_t>(recorded.types[position])});
      }
    }
    decoder.run({.rows = rows, .stack = Stack::encoder, .wants_logits = false});
    if (!config.has(Stack::decoder)) {
      states = flattened(decoder.states());
      for (Row& row : rows)
        row.wants_logits &=
            config.head == Head::labels ? row.position == 0 : (length - 1 - row.position) % 8 == 0;
      logits = flattened(decoder.run({rows}));
    }

    rows.clear();
    for (uint32_t position = 0; position < recorded.target.size(); ++position) {
      const size_t left = recorded.target.size() - 1 - position;
      rows.push_back({0, position, recorded.target[position], left % 8 == 0, pages.of(neighbours + 1), length,
                      pages.of(neighbours)});
      if (rows.size() < chunk && left > 0) continue;
      std::ranges::copy(flattened(decoder.run({rows})), std::back_inserter(logits));
      rows.clear();
    }
  }

  Values states;
  Values logits;
};

const std::vector<std::string> encoder_fixtures{
    "bert",  "bert_labels", "roberta", "xlm_roberta", "distilbert",
    "mpnet", "t5",          "flan_t5", "bart",        "original_translator"};

}  // namespace

TEST_CASE("every encoder and encoder-decoder gives PyTorch's states and logits") {
  const std::string name = GENERATE(from_range(encoder_fixtures));
  CAPTURE(name);
  const RecordedEncoder expected(name);
  const EncoderRun run(load_model(fixture(name)).weights, expected, {}, 0, 100);
  CHECK(largest_difference(run.states, expected.states) < logit_tolerance);
  CHECK(largest_difference(run.logits, expected.logits) < logit_tolerance);
}

TEST_CASE("an encoder gives the same bits beside any neighbours, on any threads and CPU, and from m.bin") {
  const std::string name = GENERATE("bert", "mpnet", "flan_t5", "bart", "distilbert");
  const bool int8 = GENERATE(false, true);
  CAPTURE(name, int8);
  const RecordedEncoder recorded(name);
  Model model = load_model(fixture(name));
  for (AttentionShape::Layer& layer : model.weights.config.attention.layers) layer.int8 = int8;
  const EncoderRun alone(model.weights, recorded, {}, 0, 100);
  CHECK(largest_difference(alone.states, recorded.states) < 0.3);
  CHECK(largest_difference(alone.logits, recorded.logits) < 0.3);

  const TempFolder folder;
  OutputFile file(folder / "m.bin");
  save_model(model, file);
  file.commit();
  const Model stored = load_model(folder / "m.bin");
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(kernels->name);
    const EncoderRun together(stored.weights, recorded, {2, kernels}, 4, 5);
    CHECK(together.states == alone.states);
    CHECK(together.logits == alone.logits);
  }
}
