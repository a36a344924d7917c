#include "attn_run/model/decoder.h"

#include <algorithm>
#include <utility>

#include "attn_run/base/math.h"

namespace attn_run {
namespace {

// Room for the cosines, or the sines, of one set of frequencies.
size_t angle_count(const Config& config) { return std::max(config.attention.head_size, config.width); }

// Some whole panels of `linear`.
Linear columns_of(Linear linear, size_t first, size_t count) {
  linear.outputs = count;
  linear.panels = linear.panel(first / panel_width);
  linear.bias += first;
  if (is_rotated(linear.format)) {
    linear.scales += first;
    linear.sums += first;
  }
  return linear;
}

}  // namespace

// One worker's way through a step. All workers make the same calls. Each owns a share of the rows, and
// work along a row needs no waiting; matrix products, attention and hooks wait for the whole team.
class Decoder::Pass {
 public:
  Pass(Decoder& decoder, Worker& worker, const Step& step)
      : decoder_(decoder),
        weights_(decoder.weights_),
        config_(weights_.config),
        kernels_(*decoder.compute_.kernels),
        worker_(worker),
        hook_(step.hook),
        layers_{step.layers.begin, std::min(step.layers.end, config_.layers())},
        only_logits_(step.only_logits),
        rows_(step.rows) {}

  void run() {
    compute_angles();
    if (layers_.begin == 0) embed();
    for (const size_t index : layers_.indices()) {
      layer_ = index;
      run_layer(weights_.layers[index]);
    }
    if (!rows_.empty()) compute_logits();
  }

 private:
  // One block: gather context with attention, then think per position.
  void run_layer(const Layer& layer) {
    offer(Site::resid, of(decoder_.residual_));
    project_qkv(layer, branch_input(layer.attention_norm, Site::qkv_input));
    encode_positions(layer.q_norm, q());
    encode_positions(layer.k_norm, k());
    offer(Site::q, q());
    offer(Site::k, k());
    offer(Site::v, v());
    decoder_.attention_->store(worker_, layer_, rows_, k(), v());
    if (layer_ + 1 == layers_.end) keep_only_logit_rows();
    decoder_.attention_->attend(worker_, layer_, rows_, q(), of(decoder_.z_));
    if (rows_.empty()) return;
    offer(Site::z, of(decoder_.z_));

    const bool parallel = config_.wiring == Wiring::parallel;
    if (parallel) widen(layer);
    add_branch(layer.output, of(decoder_.z_), layer.attention_output_norm, Site::attn, layer.attention_norm);
    if (!parallel) widen(layer);
    add_branch(layer.down, of(decoder_.hidden_), layer.ffn_output_norm, Site::mlp, layer.ffn_norm);
  }

  void project_qkv(const Layer& layer, ConstRows input) {
    Rows output = of(decoder_.qkv_).columns_from(0, 0);
    for (size_t i = 0; i <= layer.more_qkv.size(); ++i) {
      const Linear& part = i == 0 ? layer.qkv : layer.more_qkv[i - 1];
      output = output.columns_from(output.columns, part.outputs);
      project(part, input, output);
    }
  }

  // The first half of the FFN.
  void widen(const Layer& layer) {
    project(layer.up, branch_input(layer.ffn_norm, Site::up_input), of(decoder_.hidden_),
            {.activation = config_.activation, .gated = config_.gated});
    offer(Site::down_input, of(decoder_.hidden_));
  }

  ConstRows branch_input(const Norm& norm, Site site) {
    return normed_residual(config_.wiring == Wiring::norm_last ? Norm{} : norm, site);
  }

  ConstRows normed_residual(const Norm& norm, Site site) {
    const Rows input = of(norm ? decoder_.normed_ : decoder_.residual_);
    normalize(norm, of(decoder_.residual_), input);
    offer(site, input);
    return input;
  }

  // residual += output_norm(input W). Unless someone must see the branch alone, the tile does the adding.
  void add_branch(const Linear& linear, ConstRows input, const Norm& output_norm, Site site,
                  const Norm& norm) {
    const Rows residual = of(decoder_.residual_);
    if (output_norm || hooked(site)) {
      const Rows branch = of(decoder_.branch_);
      project(linear, input, branch);
      normalize(output_norm, branch, branch);
      offer(site, branch);
      for (const size_t r : mine()) add(branch[r], residual[r]);
    } else {
      project(linear, input, residual, {.add = true});
    }
    if (config_.wiring == Wiring::norm_last) normalize(norm, residual, residual);
  }

  void compute_logits() {
    const ConstRows input = normed_residual(weights_.final_norm, Site::head_input);
    if (only_logits_.empty()) unembed(input, 0, weights_.head.outputs);
    for (const TokenId token : only_logits_) unembed(input, token / panel_width * panel_width, panel_width);
  }

  void unembed(ConstRows input, size_t first_token, size_t tokens) {
    const Rows logits = of(decoder_.logits_).columns_from(first_token, tokens);
    project(columns_of(weights_.head, first_token, tokens), input, logits);
    if (config_.logit_cap == 0) return;
    for (const size_t r : mine()) kernels_.soft_cap(logits[r].data(), logits.columns, config_.logit_cap);
  }

  void embed() {
    for (const size_t r : mine()) {
      const std::span<float> x = of(decoder_.residual_)[r];
      kernels_.read_column(weights_.embedding, rows_[r].token, x.data());
      if (config_.embedding_scale != 1) {
        for (float& value : x) value *= config_.embedding_scale;
      }
      if (config_.positions == Positions::learned) {
        kernels_.read_column(weights_.positions, rows_[r].position, of(decoder_.branch_)[r].data());
        add(of(decoder_.branch_)[r], x);
      } else if (config_.positions == Positions::sinusoidal) {
        for (size_t i = 0; i < config_.width; ++i) x[i] += (i % 2 == 0 ? sines(r, 0) : cosines(r, 0))[i / 2];
      }
    }
  }

  void compute_angles() {
    for (size_t set = 0; set < config_.frequencies.size(); ++set) {
      const Frequencies& frequencies = config_.frequencies[set];
      for (const size_t r : mine()) {
        for (size_t i = 0; i < frequencies.values.size(); ++i) {
          // The angle is rounded to f32, as it was in training.
          const auto [sin, cos] =
              math::sin_cos(static_cast<float>(rows_[r].position) * frequencies.values[i]);
          cosines(r, set)[i] = static_cast<float>(cos) * frequencies.amplitude;
          sines(r, set)[i] = static_cast<float>(sin) * frequencies.amplitude;
        }
      }
    }
  }

  void encode_positions(const Norm& norm, Rows heads) {
    const size_t set = config_.attention.layers[layer_].window != 0 ? config_.frequencies.size() - 1 : 0;
    for (const size_t r : mine()) {
      for (size_t column = 0; column < heads.columns; column += config_.attention.head_width()) {
        float* head = &heads[r][column];
        if (norm) kernels_.normalize(norm, head, head);
        if (config_.positions != Positions::rotary) continue;
        kernels_.rotate(head, cosines(r, set), sines(r, set), config_.frequencies[set].values.size());
      }
    }
  }

  // Once the last layer's keys and values are cached, the other rows have no further use.
  void keep_only_logit_rows() {
    if (decoder_.logit_rows_.size() == rows_.size()) return;
    worker_.alone([&] {
      for (const Rows values : {of(decoder_.residual_), q()}) {
        for (size_t r = 0, kept = 0; r < rows_.size(); ++r) {
          if (rows_[r].wants_logits && kept++ != r) std::ranges::copy(values[r], values[kept - 1].begin());
        }
      }
    });
    rows_ = decoder_.logit_rows_;
  }

  void project(const Linear& linear, ConstRows input, Rows output, Epilogue epilogue = {}) {
    decoder_.matmul_.run(worker_, linear, input, output, epilogue, following(linear));
  }

  // The matrix to fetch next. A wrong guess costs only time.
  const Linear* following(const Linear& linear) const {
    const Layer& layer = weights_.layers[layer_];
    const Linear* before = &layer.qkv;
    for (const Linear& part : layer.more_qkv) {
      if (&linear == std::exchange(before, &part)) return &part;
    }
    if (&linear == before) return &layer.output;
    if (&linear == &layer.output) return &layer.up;
    if (&linear == &layer.up) return &layer.down;
    return layer_ + 1 < layers_.end ? &weights_.layers[layer_ + 1].qkv : &weights_.head;
  }

  void normalize(const Norm& norm, ConstRows input, Rows output) {
    if (!norm) return;
    for (const size_t r : mine()) kernels_.normalize(norm, input[r].data(), output[r].data());
  }

  static void add(std::span<const float> from, std::span<float> to) {
#pragma omp simd
    for (size_t i = 0; i < to.size(); ++i) to[i] += from[i];
  }

  bool hooked(Site site) const { return hook_ != nullptr && hook_->wants(site, layer_); }

  void offer(Site site, Rows values) {
    if (hooked(site)) worker_.alone([&] { hook_->visit(site, layer_, rows_, values); });
  }

  Range::Indices mine() const { return worker_.share(rows_.size()).indices(); }
  Rows of(const Activations& activations) const { return activations.first(rows_.size()); }
  Rows q() const { return of(decoder_.qkv_).columns_from(0, config_.query_width()); }
  Rows k() const { return of(decoder_.qkv_).columns_from(config_.query_width(), config_.kv_width()); }
  Rows v() const {
    return of(decoder_.qkv_).columns_from(config_.query_width() + config_.kv_width(), config_.kv_width());
  }
  float* cosines(size_t row, size_t set) const {
    return &of(decoder_.angles_)[row][2 * set * angle_count(config_)];
  }
  float* sines(size_t row, size_t set) const { return cosines(row, set) + angle_count(config_); }

  Decoder& decoder_;
  const Weights& weights_;
  const Config& config_;
  const Kernels& kernels_;
  Worker& worker_;
  Hook* hook_;
  Range layers_;
  std::span<const TokenId> only_logits_;
  std::span<const Row> rows_;
  size_t layer_ = 0;
};

Decoder::Decoder(const Weights& weights, const Compute& compute, size_t pages)
    : weights_(weights),
      compute_(compute),
      attention_(make_attention(compute.backend, weights.config.attention,
                                {compute.threads, pages, std::min(weights.config.context, pages * page_size)},
                                *compute.kernels)),
      matmul_(
          *compute.kernels, compute.threads, max_rows,
          padded(std::max({weights.config.width, weights.config.ffn_width, weights.config.query_width()}))),
      residual_(weights.config.width),
      normed_(weights.config.width),
      branch_(weights.config.width),
      angles_(2 * weights.config.frequencies.size() * angle_count(weights.config)),
      qkv_(weights.config.query_width() + 2 * weights.config.kv_width()),
      z_(weights.config.query_width()),
      hidden_(weights.config.ffn_width),
      logits_(weights.config.vocabulary) {}

Rows Decoder::run(const Step& step) {
  logit_rows_.clear();
  std::ranges::copy_if(step.rows, std::back_inserter(logit_rows_), &Row::wants_logits);
  run_team(compute_.threads, [&](Worker& worker) { Pass(*this, worker, step).run(); });
  weights_.store.check_unchanged();
  return logits_.first(logit_rows_.size()).columns_from(0, weights_.config.vocabulary);
}

}  // namespace attn_run
