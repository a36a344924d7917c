// Quantized GGUF files run on their own codes.
#include <random>

#include "attn_run/convert/cache.h"
#include "attn_run/formats/gguf.h"
#include "gguf_copy.h"
#include "support/catch.h"
#include "support/decoding.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// A one-layer Llama whose matrices repeat the blocks of the fixture's tensors, which the gguf package decodes
// as we do. `encodings` gives one for a tensor's name.
struct CodedLlama {
  CodedLlama(size_t head_size, const std::function<std::string(std::string_view)>& encodings) {
    constexpr size_t width = 256;
    file.keys.update({{"llama.block_count", 1},
                      {"llama.embedding_length", width},
                      {"llama.feed_forward_length", 512},
                      {"llama.attention.head_count", width / head_size},
                      {"llama.attention.head_count_kv", 2},
                      {"llama.rope.dimension_count", head_size}});
    const size_t vocabulary = file.tensors.at("token_embd.weight").shape[0];
    file.tensors.clear();
    for (const std::string name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"})
      file.tensors[name + ".weight"] = f32_entry({width}, std::vector(width, 1.F));
    const auto add = [&](const std::string& name, size_t rows, size_t columns) {
      const GgufTensor& sample = samples.tensors.at(encodings(name));
      const GgufEncoding& encoding = *sample.encoding;
      std::string blocks;
      for (size_t i = 0; i < rows * columns / encoding.block_weights; ++i) {
        const size_t at = random() % (sample.bytes.size() / encoding.block_bytes) * encoding.block_bytes;
        blocks.append(reinterpret_cast<const char*>(&sample.bytes[at]), encoding.block_bytes);
      }
      file.tensors[name + ".weight"] = {encoding.id, {rows, columns}, blocks};
    };
    add("token_embd", vocabulary, width);
    add("blk.0.attn_q", width, width);
    add("blk.0.attn_k", 2 * head_size, width);
    add("blk.0.attn_v", 2 * head_size, width);
    add("blk.0.attn_output", width, width);
    add("blk.0.ffn_gate", 512, width);
    add("blk.0.ffn_up", 512, width);
    add("blk.0.ffn_down", width, 512);
  }

  Gguf samples = open_gguf(fixture("encodings.gguf"));
  std::mt19937 random{1};
  GgufCopy file{"llama"};
};

// Every column of the matrices, in order.
Values weights_of(const std::vector<Linear>& matrices) {
  Values all;
  const Buffer column(512 * sizeof(float));
  for (const Linear& linear : matrices) {
    for (size_t i = 0; i < linear.outputs; ++i) {
      choose_kernels().read_column(linear, i, column.as<float>().data());
      all.insert(all.end(), column.as<float>().data(), column.as<float>().data() + linear.inputs);
    }
  }
  return all;
}

Values weights_of(const Model& model) {
  const Layer& layer = model.weights.layers[0];
  std::vector matrices{model.weights.head, layer.output, layer.up, layer.down};
  matrices.insert(matrices.end(), layer.qkv.begin(), layer.qkv.end());
  return weights_of(matrices);
}

}  // namespace

TEST_CASE("each encoding's panels hold exactly the weights that it decodes to, in about its own bytes") {
  const CodeLayout layout = GENERATE(from_range(code_layouts));
  const size_t head_size = GENERATE(32, 64);
  CAPTURE(layout.name, head_size);
  CodedLlama llama(head_size, [&](std::string_view /*name*/) { return std::string(layout.name); });
  const Model coded = llama.file.load();
  const Model decoded = load_model(llama.file.path(), {.decode_gguf = true});
  CHECK(coded.precision == "gguf");
  CHECK(decoded.precision == "exact");
  CHECK(decoded.weights.head.format == PanelFormat::f32);
  CHECK(weights_of(coded) == weights_of(decoded));
  const size_t stored = llama.file.tensors.at("blk.0.ffn_down.weight").bytes.size();
  const size_t packed = coded.weights.store.tensors().at("layers.0.down.panels").bytes.size();
  CHECK(packed <= stored * (layout.name == "Q2_K" ? 1.2 : 1.04));
}

TEST_CASE("q, k and v may each have their own encoding, and run as their decoded values do") {
  CodedLlama llama(64, [](std::string_view name) {
    return name.ends_with("_v") ? "Q6_K" : name.ends_with("_k") ? "Q8_0" : "Q4_K";
  });
  const Model coded = llama.file.load();
  const Model decoded = load_model(llama.file.path(), {.decode_gguf = true});
  REQUIRE(coded.weights.layers[0].qkv.size() == 3);
  CHECK(weights_of(coded) == weights_of(decoded));
  struct : Hook {
    bool wants(Site site, size_t /*layer*/) const override { return site >= Site::q && site <= Site::v; }
    void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> /*rows*/, Rows values) override {
      seen.emplace_back(values[0].begin(), values[0].end());
    }
    std::vector<Values> seen;
  } qkv;
  for (const Model* model : {&coded, &decoded}) logits(model->weights, {5}, {.hook = &qkv});
  // Only the rounding of the input differs: half a 127th of a group's peak, at the most.
  for (size_t i = 0; i < 3; ++i)
    CHECK(largest_difference(qkv.seen[i], qkv.seen[3 + i]) < 0.02 * std::ranges::max(qkv.seen[3 + i]));
}

TEST_CASE("a file that is loaded for a precision is decoded, whole or a layer at a time") {
  CodedLlama llama(64, [](std::string_view name) { return name.ends_with("_v") ? "Q6_K" : "Q4_K"; });
  const std::string path = llama.file.path();
  const uint64_t decoded = content_hash(load_model(path, {.decode_gguf = true}));
  CHECK(content_hash(load_model_as(path, Precision::exact, {})) == decoded);
  const Model by_layer = load_original(path, Precision::q8, {});
  CHECK(by_layer.weights.unread.size() == 4);
  CHECK(content_hash(convert_model(by_layer, Precision::exact, {}, no_progress).model) == decoded);
}
