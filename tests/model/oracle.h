// The transformer as a plain f64 loop: one token at a time, with no tiles, pages or threads.
#pragma once

#include <complex>

#include "attn_run/model/weights.h"
#include "support/slow.h"

namespace attn_run::test {

class Oracle {
 public:
  using Vector = slow::Vector;

  explicit Oracle(const Weights& weights)
      : weights_(weights),
        config_(weights.config),
        embedding_(weights.embedding),
        positions_(weights.positions),
        head_(weights.head) {
    for (const Layer& layer : weights.layers) {
      blocks_.push_back({layer, config_.attention.layers[blocks_.size()].window, slow::Dense(layer.qkv),
                         slow::Dense(layer.output), slow::Dense(layer.up), slow::Dense(layer.down)});
    }
  }

  // The logits after one more token.
  Vector next(TokenId token) {
    Vector x = embed(token);
    for (Block& block : blocks_) {
      const Layer& layer = block.layer;
      if (config_.wiring == Wiring::norm_last) {
        x = slow::normalized(layer.attention_norm, sum(x, attend(block, x)));
        x = slow::normalized(layer.ffn_norm, sum(x, feed_forward(block, x)));
      } else {
        const Vector attended = sum(x, attend(block, slow::normalized(layer.attention_norm, x)));
        x = sum(attended,
                feed_forward(block, slow::normalized(layer.ffn_norm,
                                                     config_.wiring == Wiring::parallel ? x : attended)));
      }
    }
    ++position_;
    Vector logits = head_(slow::normalized(weights_.final_norm, x));
    logits.resize(config_.vocabulary);
    const double cap = config_.logit_cap;
    for (double& logit : logits) logit = cap != 0 ? cap * std::tanh(logit / cap) : logit;
    return logits;
  }

 private:
  struct Block {
    const Layer& layer;
    size_t window;
    slow::Dense qkv, output, up, down;
    std::vector<std::vector<Vector>> history;  // [position][q, k and v heads]
  };

  static Vector sum(Vector a, const Vector& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
    return a;
  }

  // Rounded to f32, as in training.
  double angle(const Frequencies& set, size_t pair) const {
    return static_cast<float>(position_) * set.values[pair];
  }

  Vector embed(TokenId token) const {
    Vector x = embedding_.columns[token];
    for (double& value : x) value *= config_.embedding_scale;
    if (config_.positions == Positions::learned) return sum(x, positions_.columns[position_]);
    for (size_t i = 0; config_.positions == Positions::sinusoidal && i < config_.width; ++i) {
      x[i] += i % 2 == 0 ? std::sin(angle(config_.frequencies[0], i / 2))
                         : std::cos(angle(config_.frequencies[0], i / 2));
    }
    return x;
  }

  Vector rotated(const Block& block, Vector head) const {
    if (config_.positions != Positions::rotary) return head;
    const Frequencies& set = block.window != 0 ? config_.frequencies.back() : config_.frequencies.front();
    for (size_t i = 0, pairs = set.values.size(); i < pairs; ++i) {
      const auto turned =
          std::complex(head[i], head[i + pairs]) * std::polar<double>(set.amplitude, angle(set, i));
      head[i] = turned.real();
      head[i + pairs] = turned.imag();
    }
    return head;
  }

  Vector attend(Block& block, const Vector& x) const {
    const AttentionShape& shape = config_.attention;
    const size_t width = shape.head_width();
    const Vector qkv = block.qkv(x);
    std::vector<Vector>& heads = block.history.emplace_back();
    for (size_t i = 0; i < shape.heads + 2 * shape.kv_heads; ++i) {
      const Vector head(qkv.data() + i * width, qkv.data() + (i + 1) * width);
      const Norm& norm = i < shape.heads ? block.layer.q_norm : block.layer.k_norm;
      heads.push_back(i < shape.heads + shape.kv_heads ? rotated(block, slow::normalized(norm, head)) : head);
    }
    const auto seen = std::span(block.history)
                          .last(block.window != 0 ? std::min(block.window, position_ + 1) : position_ + 1);
    Vector z(shape.heads * width);
    for (size_t head = 0; head < shape.heads; ++head) {
      const size_t key = shape.heads + head * shape.kv_heads / shape.heads;
      Vector scores;
      for (const auto& earlier : seen)
        scores.push_back(shape.scale * slow::Dense::dot(heads[head].data(), earlier[key].data(), width));
      const Vector attention = slow::softmax(scores);
      for (size_t at = 0; at < seen.size(); ++at) {
        const double* value = seen[at][key + shape.kv_heads].data();
        for (size_t i = 0; i < shape.head_size; ++i) z[head * width + i] += attention[at] * value[i];
      }
    }
    return slow::normalized(block.layer.attention_output_norm, block.output(z));
  }

  Vector feed_forward(const Block& block, const Vector& x) const {
    const Vector up = block.up(x);
    Vector hidden(padded(config_.ffn_width));
    for (size_t i = 0; i < hidden.size(); ++i) {
      const size_t gate = i / 32 * 64 + i % 32;
      hidden[i] = config_.gated ? slow::activated(config_.activation, up[gate]) * up[gate + 32]
                                : slow::activated(config_.activation, up[i]);
    }
    return slow::normalized(block.layer.ffn_output_norm, block.down(hidden));
  }

  const Weights& weights_;
  const Config& config_;
  slow::Dense embedding_, positions_, head_;
  std::vector<Block> blocks_;
  size_t position_ = 0;
};

}  // namespace attn_run::test
