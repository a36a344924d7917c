#include "attn_run/inspect/attribution.h"

#include <cmath>
#include <numeric>

#include "attn_run/inspect/sites.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/files.h"
#include "support/mixed_layers.h"
#include "support/random_model.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

using Vector = std::vector<double>;

// Follows what one part wrote forwards to the logits, which is the other way round from the code under test.
struct Forwards {
  const Weights& weights;
  const RowTrace& trace;

  Vector row(Site site, size_t layer) const {
    const auto values = trace.at(site, layer).first(weights.config.width);
    return {values.begin(), values.end()};
  }

  static Vector plus(Vector first, const Vector& second) {
    for (size_t i = 0; i < first.size(); ++i) first[i] += second[i];
    return first;
  }

  // Without its bias, and divided by the deviation of `whole`.
  static Vector normed(const Norm& norm, Vector part, const Vector& whole) {
    if (!norm) return part;
    const auto size = static_cast<double>(norm.size);
    const auto mean = [&](const Vector& x) {
      return norm.bias != nullptr ? std::reduce(x.begin(), x.end()) / size : 0;
    };
    double variance = 0;
    for (const double value : whole) variance += std::pow(value - mean(whole), 2) / size;
    const double centre = mean(part);
    for (size_t i = 0; i < norm.size; ++i)
      part[i] = (part[i] - centre) * norm.weight[i] / std::sqrt(variance + norm.epsilon);
    return part;
  }

  // `inputs` of x, times the matrix, without its bias.
  static Vector times(const Linear& linear, const auto& x, Range inputs, size_t outputs) {
    const Buffer column(linear.inputs * sizeof(float));
    Vector y(outputs);
    for (size_t output = 0; output < outputs; ++output) {
      choose_kernels().read_column(linear, output, column.as<float>().data());
      for (const size_t i : inputs.indices()) y[output] += x[i] * column.as<float>()[i];
    }
    return y;
  }

  // All of x, through the model's own product.
  static Vector product(const Linear& linear, std::span<const float> x, size_t outputs) {
    const Buffer in(x.size_bytes());
    const Buffer out(linear.outputs * sizeof(float));
    std::ranges::copy(x, in.as<float>().begin());
    Matmul matmul(choose_kernels(), 1, 1, x.size());
    run_team(1, [&](Worker& worker) {
      matmul.run(worker, linear, {in.as<float>().data(), 1, x.size()},
                 {out.as<float>().data(), 1, linear.outputs});
    });
    return {out.as<float>().data(), out.as<float>().data() + outputs};
  }

  Vector head_output(size_t layer, size_t head) const {
    const Layer& own = weights.layers[layer];
    const size_t width = weights.config.attention.head_width();
    const auto z = trace.at(Site::z, layer);
    return normed(own.attention_output_norm,
                  times(own.output, z, {head * width, (head + 1) * width}, weights.config.width),
                  product(own.output, z, weights.config.width));
  }

  // Of a part that is added in `branch`: 2 * layer for attention, and one more for the FFN.
  Vector logits(Vector part, size_t branch) const {
    const size_t layers = weights.config.layers();
    for (; branch < 2 * layers && weights.config.wiring == Wiring::norm_last; ++branch) {
      const size_t at = branch / 2;
      part = branch % 2 == 0 ? normed(weights.layers[at].attention_norm, part,
                                      plus(row(Site::resid, at), row(Site::attn, at)))
                             : normed(weights.layers[at].ffn_norm, part,
                                      plus(row(Site::up_input, at), row(Site::mlp, at)));
    }
    part = normed(weights.ends.final_norm, part, row(Site::final_resid, layers - 1));
    return times(weights.head, part, {0, part.size()}, weights.config.vocabulary);
  }
};

}  // namespace

TEST_CASE("a part's share is what its output alone makes of the logits, for every wiring, norm and format") {
  const RandomModel kind = GENERATE(from_range(std::begin(random_models), std::end(random_models)));
  const std::optional<TokenId> wrong = GENERATE(std::optional<TokenId>(70), std::optional<TokenId>());
  CAPTURE(kind.name, wrong.has_value());
  const Weights weights = kind.weights();
  const Config& config = weights.config;
  constexpr TokenId answer = 3;
  RowTrace trace(8, true);
  logits(weights, random_tokens(9), {.hook = &trace});
  const Attribution shares = Attributor(weights, {.threads = 2}).attribute(trace, answer, wrong, 1.5);
  CHECK(shares.sum() == Approx(1.5));

  const auto rival = [&](const Vector& all) {
    return wrong ? all[*wrong] : std::reduce(all.begin(), all.end()) / 101;
  };
  const Forwards forwards{weights, trace};
  const Vector raw = Forwards::product(weights.head, trace.at(Site::head_input, 1), 101);
  const double cap = config.logit_cap;
  const double shrink = cap == 0 ? 1
                                 : cap * (std::tanh(raw[answer] / cap) - std::tanh(rival(raw) / cap)) /
                                       (raw[answer] - rival(raw));
  const auto share = [&](const Vector& output, size_t branch) {
    const Vector own = forwards.logits(output, branch);
    // Rounding z to 8 bits moves a difference of about 1.5 by about 1%, and a share holds two such roundings.
    return Approx(shrink * (own[answer] - rival(own))).margin(is_quantized(kind.format) ? 3e-2 : 1e-5);
  };
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    CHECK(shares.mlp[layer] == share(forwards.row(Site::mlp, layer), 2 * layer + 1));
    for (size_t head = 0; head < config.attention.heads; ++head)
      CHECK(shares.heads[layer][head] == share(forwards.head_output(layer, head), 2 * layer));
  }
}

TEST_CASE("in a model without biases, the heads and FFNs leave just the embedding's share") {
  const std::string name = GENERATE("mistral", "gemma2", "granite", "olmo2");
  CAPTURE(name);
  const Weights weights = load_model(fixture(name)).weights;
  const Config& config = weights.config;
  RowTrace trace(8, true);
  const Values all = logits(weights, random_tokens(9), {.hook = &trace});
  const auto last = std::span(all).last(config.vocabulary);
  const double difference = last[3] - last[70];
  const Attribution shares = Attributor(weights, {}).attribute(trace, 3, 70, difference);

  const Forwards forwards{weights, trace};
  const Vector embedding = forwards.logits(forwards.row(Site::resid, 0), 0);
  const Vector whole = forwards.logits(forwards.row(Site::final_resid, config.layers() - 1), 0);
  CHECK(shares.rest ==
        Approx(difference * (embedding[3] - embedding[70]) / (whole[3] - whole[70])).margin(1e-4));
}

TEST_CASE("a layer with a state has one share and a site of its own, in place of heads") {
  const Weights weights = mixed_layers();
  RowTrace trace(8, true);
  logits(weights, random_tokens(9), {.hook = &trace});
  const Attribution shares = Attributor(weights, {}).attribute(trace, 3, 70, 1);
  const Forwards forwards{weights, trace};
  for (const size_t layer : {1, 3}) {
    const Vector own = forwards.logits(forwards.row(Site::attn, layer), 2 * layer);
    CHECK(shares.mixers[layer] == Approx(own[3] - own[70]));
    CHECK(shares.heads[layer].empty());
  }
  std::string sites;
  for (const Tap& tap : parse_taps("z,state_output", weights.config, AttentionKind::decoder))
    sites += tap.name + "." + std::to_string(tap.number) + ":" + std::to_string(tap.columns()) + " ";
  CHECK(sites == "z.0:128 z.2:128 state_output.1:128 state_output.3:64 ");
}
