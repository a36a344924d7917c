// The transformer, for every family. Start at run_layer: the rest is its steps.
#include "attn_run/model/decoder.h"

#include <algorithm>
#include <utility>

#include "attn_run/base/math.h"

namespace attn_run {
namespace {

// Room for the cosines, or the sines, of one set of frequencies.
size_t angle_count(const Config& config) { return std::max(config.attention.head_size, config.width); }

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
        only_logits_(step.only_logits) {
    use_rows(step.rows);
  }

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
  // x += attention(norm(x)), and then x += ffn(norm(x)). In a parallel layer, both read the same x.
  void run_layer(const Layer& layer) {
    const bool parallel = config_.wiring == Wiring::parallel;
    const bool norm_last = config_.wiring == Wiring::norm_last;
    call_hook(Site::resid, x_);

    compute_qkv(layer);       // q, k, v = norm(x) W_qkv
    encode_positions(layer);  // turn q and k by their positions' angles
    attend();                 // z = softmax(q k^T / sqrt(d)) v
    if (rows_.empty()) return;
    if (parallel) compute_hidden(layer);
    add_to_x(z_, layer.output, layer.attention_output_norm, Site::attn);  // x += z W_output
    if (norm_last) normalize(layer.attention_norm, x_, x_);

    if (!parallel) compute_hidden(layer);                             // hidden = activation(norm(x) W_up)
    add_to_x(hidden_, layer.down, layer.ffn_output_norm, Site::mlp);  // x += hidden W_down
    if (norm_last) normalize(layer.ffn_norm, x_, x_);
  }

  void compute_qkv(const Layer& layer) {
    const ConstRows input = branch_input(layer.attention_norm, Site::qkv_input);
    Rows output = q_.columns_from(0, 0);  // k and v follow q in each row
    for (size_t i = 0; i <= layer.more_qkv.size(); ++i) {
      const Linear& part = i == 0 ? layer.qkv : layer.more_qkv[i - 1];
      output = output.columns_from(output.columns, part.outputs);
      project(input, part, output);
    }
  }

  void encode_positions(const Layer& layer) {
    normalize_and_rotate(layer.q_norm, q_);
    normalize_and_rotate(layer.k_norm, k_);
    call_hook(Site::q, q_);
    call_hook(Site::k, k_);
    call_hook(Site::v, v_);
  }

  // The keys and values join those of earlier positions in the KV cache, and each query reads them all.
  void attend() {
    decoder_.attention_->store(worker_, layer_, rows_, k_, v_);
    if (layer_ + 1 == layers_.end) keep_only_logit_rows();
    decoder_.attention_->attend(worker_, layer_, rows_, q_, z_);
    if (!rows_.empty()) call_hook(Site::z, z_);
  }

  void compute_hidden(const Layer& layer) {
    project(branch_input(layer.ffn_norm, Site::up_input), layer.up, hidden_,
            {.activation = config_.activation, .gated = config_.gated});
    call_hook(Site::down_input, hidden_);
  }

  ConstRows branch_input(const Norm& norm, Site site) {
    return normed_x(config_.wiring == Wiring::norm_last ? Norm{} : norm, site);
  }

  ConstRows normed_x(const Norm& norm, Site site) {
    const Rows input = norm ? normed_ : x_;
    normalize(norm, x_, input);
    call_hook(site, input);
    return input;
  }

  // x += output_norm(input W). Unless someone must see the branch alone, the product does the adding.
  void add_to_x(ConstRows input, const Linear& linear, const Norm& output_norm, Site site) {
    if (output_norm || is_hooked(site)) {
      project(input, linear, branch_);
      normalize(output_norm, branch_, branch_);
      call_hook(site, branch_);
      for (const size_t r : own_rows()) add(branch_[r], x_[r]);
    } else {
      project(input, linear, x_, {.add = true});
    }
  }

  void compute_logits() {
    const ConstRows input = normed_x(weights_.final_norm, Site::head_input);
    if (only_logits_.empty()) unembed(input, 0, weights_.head.outputs);
    for (const TokenId token : only_logits_) unembed(input, token / panel_width * panel_width, panel_width);
  }

  void unembed(ConstRows input, size_t first_token, size_t tokens) {
    const Rows logits = decoder_.logits_.first(rows_.size()).columns_from(first_token, tokens);
    project(input, columns_of(weights_.head, first_token, tokens), logits);
    if (config_.logit_cap == 0) return;
    for (const size_t r : own_rows()) kernels_.soft_cap(logits[r].data(), logits.columns, config_.logit_cap);
  }

  void embed() {
    for (const size_t r : own_rows()) {
      const std::span<float> x = x_[r];
      kernels_.read_column(weights_.embedding, rows_[r].token, x.data());
      if (config_.embedding_scale != 1) {
        for (float& value : x) value *= config_.embedding_scale;
      }
      if (config_.positions == Positions::learned) {
        kernels_.read_column(weights_.positions, rows_[r].position, branch_[r].data());
        add(branch_[r], x);
      } else if (config_.positions == Positions::sinusoidal) {
        for (size_t i = 0; i < config_.width; ++i) x[i] += (i % 2 == 0 ? sines(r, 0) : cosines(r, 0))[i / 2];
      }
    }
  }

  void compute_angles() {
    for (size_t set = 0; set < config_.frequencies.size(); ++set) {
      const Frequencies& frequencies = config_.frequencies[set];
      for (const size_t r : own_rows()) {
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

  void normalize_and_rotate(const Norm& norm, Rows heads) {
    const size_t set = config_.attention.layers[layer_].window != 0 ? config_.frequencies.size() - 1 : 0;
    for (const size_t r : own_rows()) {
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
      for (const Rows values : {x_, q_}) {
        for (size_t r = 0, kept = 0; r < rows_.size(); ++r) {
          if (rows_[r].wants_logits && kept++ != r) std::ranges::copy(values[r], values[kept - 1].begin());
        }
      }
    });
    use_rows(decoder_.logit_rows_);
  }

  void project(ConstRows input, const Linear& linear, Rows output, Epilogue epilogue = {}) {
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
    for (const size_t r : own_rows()) kernels_.normalize(norm, input[r].data(), output[r].data());
  }

  static void add(std::span<const float> from, std::span<float> to) {
#pragma omp simd
    for (size_t i = 0; i < to.size(); ++i) to[i] += from[i];
  }

  bool is_hooked(Site site) const { return hook_ != nullptr && hook_->wants(site, layer_); }

  void call_hook(Site site, Rows values) {
    if (is_hooked(site)) worker_.alone([&] { hook_->visit(site, layer_, rows_, values); });
  }

  Range::Indices own_rows() const { return worker_.share(rows_.size()).indices(); }

  void use_rows(std::span<const Row> rows) {
    rows_ = rows;
    x_ = decoder_.residual_.first(rows.size());
    normed_ = decoder_.normed_.first(rows.size());
    q_ = decoder_.qkv_.first(rows.size()).columns_from(0, config_.query_width());
    k_ = q_.columns_from(q_.columns, config_.kv_width());
    v_ = k_.columns_from(k_.columns, config_.kv_width());
    z_ = decoder_.z_.first(rows.size());
    hidden_ = decoder_.hidden_.first(rows.size());
    branch_ = decoder_.branch_.first(rows.size());
  }

  float* cosines(size_t row, size_t set) const {
    return &decoder_.angles_.first(rows_.size())[row][2 * set * angle_count(config_)];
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
  size_t layer_ = 0;
  std::span<const Row> rows_;
  Rows x_;       // [rows, width], the residual stream
  Rows normed_;  // [rows, width]
  Rows q_;       // [rows, heads * head_width]
  Rows k_;       // [rows, kv_heads * head_width]
  Rows v_;       // likewise
  Rows z_;       // as q: for each head, its weighted sum of values
  Rows hidden_;  // [rows, ffn_width]
  Rows branch_;  // [rows, width], what is about to be added to x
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
