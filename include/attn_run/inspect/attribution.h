// Direct logit attribution: how much each head and FFN adds to the answer's logit by what it writes itself,
// leaving aside what later layers make of that.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "attn_run/model/decoder.h"

namespace attn_run {

// Keeps what the lens and attribution need of one position.
class RowTrace final : public Hook {
 public:
  explicit RowTrace(size_t position, bool with_branches)
      : position_(position), with_branches_(with_branches) {}

  // With its padding.
  std::span<const float> at(Site site, size_t layer) const { return rows_.at({site, layer}); }
  std::span<const float> stream_after(size_t layer) const;

  bool wants(Site site, size_t layer) const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  size_t position_;
  bool with_branches_;
  std::map<std::pair<Site, size_t>, std::vector<float>> rows_;
};

// Shares of logit(answer) - logit(wrong). With no wrong answer, the mean logit stands in for it.
struct Attribution {
  std::vector<std::vector<double>> heads;  // [layer][head]; none in a layer without attention
  std::vector<double> mixers;              // [layer]: of what such a layer has instead
  std::vector<double> mlp;                 // [layer]
  double rest = 0;                         // the embedding and the biases

  double sum() const;
  void add(const Attribution& other, double weight);
};

// An Error, which names the cause, unless the model's logits are a sum of what its layers write.
void check_attributable(const Config& config);

class Attributor {
 public:
  Attributor(const Weights& weights, const Compute& compute);

  // `difference` is the model's own, and what the shares sum to. The trace has the branches.
  Attribution attribute(const RowTrace& trace, TokenId answer, std::optional<TokenId> wrong,
                        double difference);

 private:
  // A logit, before any cap, is direction . head_input + bias.
  struct Readout {
    std::vector<double> direction;
    double bias = 0;
  };

  Readout readout(Range tokens) const;
  Readout mean_readout() const;
  std::vector<double> final_direction(const RowTrace& trace, TokenId answer, std::optional<TokenId> wrong);
  std::vector<double> head_shares(const Layer& layer, std::span<const float> z,
                                  std::vector<double> direction);

  const Weights& weights_;
  const Config& config_;
  Compute compute_;
  std::optional<Readout> mean_;
  Matmul matmul_;
  Buffer inputs_;   // [heads + 2, query_width]
  Buffer outputs_;  // [heads + 2, width]
};

}  // namespace attn_run
