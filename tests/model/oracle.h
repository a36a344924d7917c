// The transformer as a plain f64 loop: one token at a time, with no tiles, pages or threads.
#pragma once

#include <complex>
#include <functional>

#include "attn_run/model/hook.h"
#include "attn_run/model/weights.h"
#include "support/slow.h"

namespace attn_run::test {

class Oracle {
 public:
  using Vector = slow::Vector;

  // Sees the value at a site of a layer, and gives the one to go on with.
  using Visit = std::function<Vector(Site site, size_t layer, const Vector& value)>;

  explicit Oracle(
      const Weights& weights, Visit visit = [](Site, size_t, const Vector& value) { return value; })
      : visit_(std::move(visit)),
        weights_(weights),
        config_(weights.config),
        embedding_(weights.ends.embedding),
        positions_(weights.ends.positions),
        head_(weights.head) {
    for (const Layer& layer : weights.layers) {
      blocks_.push_back({layer, config_.attention.layers[blocks_.size()].window,
                         slow::Dense(layer.qkv.front()), slow::Dense(layer.output), slow::Dense(layer.up),
                         slow::Dense(layer.down)});
    }
  }

  // The logits after one more token.
  Vector next(TokenId token) {
    Vector x = embed(token);
    for (Block& block : blocks_) {
      const Layer& layer = block.layer;
      layer_ = &block - blocks_.data();
      x = at(Site::resid, x);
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
    Vector logits = head_(at(Site::head_input, slow::normalized(weights_.ends.final_norm, x)));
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
    Vector x = embedding_.column(token);
    for (double& value : x) value *= config_.embedding_scale;
    if (config_.positions == Positions::learned) return sum(x, positions_.column(position_));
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

  // What an int8 cache rounds in a head's place. It is its own inverse.
  Vector spread(Vector head, bool is_value) const {
    const bool narrow = config_.attention.narrow_heads;
    if (narrow && is_value) return head;
    for (double& value : head) value /= std::sqrt(narrow ? 32 : 64);
    return slow::Dense::hadamard(head);
  }

  // An int8 cache rounds each page's weights together, once each has its value's scale.
  void round_weights(Vector& weights, std::span<const std::vector<Vector>> seen, size_t value_head) const {
    Vector scales;
    for (const auto& heads : seen) {
      const auto [least, most] = std::ranges::minmax(spread(heads[value_head], true));
      scales.push_back(std::max(-least, most));
    }
    std::ranges::transform(weights, scales, weights.begin(), std::multiplies<>());
    for (size_t at = 0, count = 0; at < seen.size(); at += count) {
      count = std::min(page_size - (position_ + 1 - seen.size() + at) % page_size, seen.size() - at);
      slow::round_to_bytes({&weights[at], count});
    }
    std::ranges::transform(weights, scales, weights.begin(), std::divides<>());
  }

  Vector attend(Block& block, const Vector& x) const {
    const AttentionShape& shape = config_.attention;
    const size_t width = shape.head_width();
    const Vector qkv = block.qkv(at(Site::qkv_input, x));
    std::vector<Vector>& heads = block.history.emplace_back();
    for (size_t i = 0; i < shape.heads + 2 * shape.kv_heads; ++i) {
      const Vector head(qkv.data() + i * width, qkv.data() + (i + 1) * width);
      const Norm& norm = i < shape.heads ? block.layer.q_norm : block.layer.k_norm;
      heads.push_back(i < shape.heads + shape.kv_heads ? rotated(block, slow::normalized(norm, head)) : head);
    }
    for (size_t i = 0; shape.layers[layer_].int8 && i < heads.size(); ++i) {
      const bool is_value = i >= shape.heads + shape.kv_heads;
      heads[i] = spread(heads[i], is_value);
      slow::round_to_bytes(heads[i]);
      heads[i] = spread(heads[i], is_value);
    }
    const auto seen = std::span(block.history)
                          .last(block.window != 0 ? std::min(block.window, position_ + 1) : position_ + 1);
    Vector z(shape.heads * width);
    for (size_t head = 0; head < shape.heads; ++head) {
      const size_t key = shape.heads + head * shape.kv_heads / shape.heads;
      Vector scores;
      for (const auto& earlier : seen)
        scores.push_back(shape.scale * slow::Dense::dot(heads[head].data(), earlier[key].data(), width));
      Vector attention = slow::softmax(scores);
      if (shape.layers[layer_].int8) round_weights(attention, seen, key + shape.kv_heads);
      for (size_t at = 0; at < seen.size(); ++at) {
        const double* value = seen[at][key + shape.kv_heads].data();
        for (size_t i = 0; i < shape.head_size; ++i) z[head * width + i] += attention[at] * value[i];
      }
    }
    return at(Site::attn, slow::normalized(block.layer.attention_output_norm, block.output(at(Site::z, z))));
  }

  Vector feed_forward(const Block& block, const Vector& x) const {
    const Vector up = block.up(at(Site::up_input, x));
    Vector hidden(padded(config_.ffn_width));
    for (size_t i = 0; i < hidden.size(); ++i) {
      const size_t gate = i / 32 * 64 + i % 32;
      hidden[i] = config_.gated ? slow::activated(config_.activation, up[gate]) * up[gate + 32]
                                : slow::activated(config_.activation, up[i]);
    }
    return at(Site::mlp,
              slow::normalized(block.layer.ffn_output_norm, block.down(at(Site::down_input, hidden))));
  }

  Vector at(Site site, const Vector& value) const { return visit_(site, layer_, value); }

  Visit visit_;
  size_t layer_ = 0;
  const Weights& weights_;
  const Config& config_;
  slow::Dense embedding_, positions_, head_;
  std::vector<Block> blocks_;
  size_t position_ = 0;
};

}  // namespace attn_run::test
