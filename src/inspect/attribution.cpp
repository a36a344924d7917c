// The residual stream is a sum of what the heads and FFNs wrote, and a logit is a dot product with it. Only
// norms and a logit cap stand between, and each is linear once its scale is held at what it was in this run.
// So the answer's direction is carried back through them, from the head to layer 0, and a part's share is the
// dot product of its output with the direction at that place.
#include "attn_run/inspect/attribution.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {
namespace {

using Direction = std::vector<double>;

double along(const Direction& direction, std::span<const float> values) {
  return std::inner_product(direction.begin(), direction.end(), values.begin(), 0.0);
}

double mean_of(const Direction& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

void centre(Direction& values) {
  const double mean = mean_of(values);
  for (double& value : values) value -= mean;
}

// Turns a direction among a norm's outputs into the one among its inputs. Those were `input`, plus `added`.
void carry_back(Direction& direction, const Norm& norm, std::span<const float> input,
                std::span<const float> added = {}) {
  if (!norm) return;
  const bool centres = norm.bias != nullptr;
  Direction squares(norm.size);
  for (size_t i = 0; i < norm.size; ++i) squares[i] = input[i] + (added.empty() ? 0 : added[i]);
  if (centres) centre(squares);
  for (double& value : squares) value *= value;
  const double deviation = std::sqrt(mean_of(squares) + norm.epsilon);
  for (size_t i = 0; i < norm.size; ++i) direction[i] *= norm.weight[i] / deviation;
  if (centres) centre(direction);
}

// By how much cap * tanh(logit / cap) shrinks the distance between two logits.
double cap_slope(double first, double second, double cap) {
  const auto squash = [&](double logit) { return 1 - 2 / (math::exp(2 * logit / cap) + 1); };
  if (std::abs(first - second) < 1e-6) return 1 - squash(first) * squash(first);
  return cap * (squash(first) - squash(second)) / (first - second);
}

}  // namespace

std::span<const float> RowTrace::stream_after(size_t layer) const {
  return rows_.contains({Site::resid, layer + 1}) ? at(Site::resid, layer + 1) : at(Site::final_resid, layer);
}

bool RowTrace::wants(Site site, size_t /*layer*/) const {
  if (site == Site::resid || site == Site::final_resid) return true;
  return with_branches_ && (site == Site::z || site == Site::attn || site == Site::up_input ||
                            site == Site::mlp || site == Site::head_input);
}

void RowTrace::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  const auto row = std::ranges::find(rows, position_, &Row::position);
  if (row == rows.end()) return;
  const std::span<const float> own = values[static_cast<size_t>(row - rows.begin())];
  rows_[{site, layer}].assign(own.begin(), own.end());
}

double Attribution::sum() const {
  double total = rest;
  for (size_t layer = 0; layer < mlp.size(); ++layer)
    total += std::accumulate(heads[layer].begin(), heads[layer].end(), mixers[layer] + mlp[layer]);
  return total;
}

void Attribution::add(const Attribution& other, double weight) {
  const auto add_all = [&](const std::vector<double>& from, std::vector<double>& to) {
    to.resize(from.size());
    for (size_t i = 0; i < from.size(); ++i) to[i] += weight * from[i];
  };
  heads.resize(other.heads.size());
  for (size_t layer = 0; layer < heads.size(); ++layer) add_all(other.heads[layer], heads[layer]);
  add_all(other.mixers, mixers);
  add_all(other.mlp, mlp);
  rest += weight * other.rest;
}

void check_attributable(const Config& config) {
  if (config.transform == Activation::none && !config.has(Stack::encoder)) return;
  fail_usage(
      "a {} model's logits are no sum of what its heads write: its last layer is followed by one that is not "
      "linear.\nLeave out the answer, to see what each layer predicts.",
      config.family);
}

Attributor::Attributor(const Weights& weights, const Compute& compute)
    : weights_(weights),
      config_(weights.config),
      compute_(compute),
      matmul_(*compute.kernels, compute.threads, config_.attention.heads + 2, padded(config_.query_width())),
      inputs_((config_.attention.heads + 2) * padded(config_.query_width()) * sizeof(float)),
      outputs_((config_.attention.heads + 2) * padded(config_.width) * sizeof(float)) {
  check_attributable(config_);
}

Attribution Attributor::attribute(const RowTrace& trace, TokenId answer, std::optional<TokenId> wrong,
                                  double difference) {
  const size_t layers = config_.layers();
  const bool norm_last = config_.wiring == Wiring::norm_last;
  Attribution shares{std::vector<std::vector<double>>(layers), std::vector<double>(layers),
                     std::vector<double>(layers)};
  Direction direction = final_direction(trace, answer, wrong);
  for (size_t index = layers; index-- > 0;) {
    const Layer& layer = weights_.layers[index];
    const auto at = [&](Site site) { return trace.at(site, index); };
    if (norm_last) carry_back(direction, layer.ffn_norm, at(Site::up_input), at(Site::mlp));
    shares.mlp[index] = along(direction, at(Site::mlp));
    if (norm_last) carry_back(direction, layer.attention_norm, at(Site::resid), at(Site::attn));
    if (config_.attention.attends(index)) {
      shares.heads[index] = head_shares(layer, at(Site::z), direction);
    } else {
      shares.mixers[index] = along(direction, at(Site::attn));
    }
  }
  shares.rest = difference - shares.sum();
  return shares;
}

// The sum of these tokens'.
Attributor::Readout Attributor::readout(Range tokens) const {
  const Buffer column(weights_.head.inputs * sizeof(float));
  const std::span<float> values = column.as<float>();
  Readout sum{Direction(config_.width)};
  for (const size_t token : tokens.indices()) {
    compute_.kernels->read_column(weights_.head, token, values.data());
    for (size_t i = 0; i < config_.width; ++i) sum.direction[i] += values[i];
    sum.bias += weights_.head.bias[token];
  }
  return sum;
}

Attributor::Readout Attributor::mean_readout() const {
  constexpr size_t block = 16 * panel_width;  // fixed, so that threads change no rounding
  std::vector<Readout> sums(divide_up(config_.vocabulary, block));
  parallel_for(compute_.threads, sums.size(), [&](size_t i) {
    sums[i] = readout({i * block, std::min((i + 1) * block, config_.vocabulary)});
  });
  const auto count = static_cast<double>(config_.vocabulary);
  Readout mean{Direction(config_.width)};
  for (const Readout& sum : sums) {
    for (size_t i = 0; i < config_.width; ++i) mean.direction[i] += sum.direction[i] / count;
    mean.bias += sum.bias / count;
  }
  return mean;
}

// In the stream that the last layer leaves.
Direction Attributor::final_direction(const RowTrace& trace, TokenId answer, std::optional<TokenId> wrong) {
  if (!wrong && !mean_) mean_ = mean_readout();
  const Readout right = readout({answer, answer + size_t{1}});
  const Readout rival = wrong ? readout({*wrong, *wrong + size_t{1}}) : mean_.value_or(Readout());
  const size_t last = config_.layers() - 1;
  const Linear& head = weights_.head;
  std::vector<float> input(config_.width);
  for (size_t i = 0; i < input.size(); ++i) {
    // A rotated matrix's bias is for an input that was shifted.
    input[i] =
        trace.at(Site::head_input, last)[i] + (is_rotated(head.format) ? head.shifts[i] / head.gains[i] : 0);
  }
  const auto logit = [&](const Readout& of) { return along(of.direction, input) + of.bias; };
  const double slope = config_.logit_cap == 0 ? 1 : cap_slope(logit(right), logit(rival), config_.logit_cap);
  Direction direction(config_.width);
  for (size_t i = 0; i < config_.width; ++i) direction[i] = slope * (right.direction[i] - rival.direction[i]);
  carry_back(direction, weights_.ends.final_norm, trace.stream_after(last));
  return direction;
}

// The model's own output projection takes each head's z alone, then none, which leaves the bias, and then
// all.
std::vector<double> Attributor::head_shares(const Layer& layer, std::span<const float> z,
                                            Direction direction) {
  const size_t heads = config_.attention.heads;
  const size_t width = config_.attention.head_width();
  const Rows inputs{inputs_.as<float>().data(), heads + 2, layer.output.inputs};
  const Rows outputs{outputs_.as<float>().data(), heads + 2, layer.output.outputs};
  for (size_t head = 0; head < heads; ++head)
    std::copy_n(&z[head * width], width, &inputs[head][head * width]);
  std::ranges::copy(z, inputs[heads + 1].begin());
  run_team(compute_.threads, [&](Worker& worker) { matmul_.run(worker, layer.output, inputs, outputs); });

  carry_back(direction, layer.attention_output_norm, outputs[heads + 1]);
  const double bias = along(direction, outputs[heads]);
  std::vector<double> shares(heads);
  for (size_t head = 0; head < heads; ++head)
    shares[head] = config_.branch_scale * (along(direction, outputs[head]) - bias);
  return shares;
}

}  // namespace attn_run
