// The transformer, for every family. Start at run_layer: the rest is its steps.
#include "attn_run/model/decoder.h"

#include <algorithm>

#include "attn_run/base/math.h"

namespace attn_run {
namespace {

// Room for the cosines, or the sines, of one set of frequencies.
size_t angle_count(const Config& config) { return std::max(config.attention.head_size, config.width); }

// The most that any layer needs.
size_t greatest(const Config& config, size_t (Config::*columns)(size_t) const) {
  size_t most = 0;
  for (size_t layer = 0; layer < config.layers(); ++layer) most = std::max(most, (config.*columns)(layer));
  return most;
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
        stack_(step.stack.value_or(config_.last_stack())),
        stack_layers_(config_.layers_of(stack_)),
        layers_{std::clamp(step.layers.begin, stack_layers_.begin, stack_layers_.end),
                std::clamp(step.layers.end, stack_layers_.begin, stack_layers_.end)},
        ends_(weights_.ends_of(stack_)),
        step_(step),
        layer_(stack_layers_.end - 1) {
    use_rows(step.rows);
  }

  void run() {
    compute_angles();
    if (layers_.begin == stack_layers_.begin) embed();
    for (const size_t index : layers_.indices()) {
      layer_ = index;
      use_rows(rows_);
      run_layer(weights_.layers[index]);
    }
    if (rows_.empty()) return;
    call_hook(Site::final_resid, x_);
    if (feeds_decoder()) return store_source();
    keep_only_logit_rows(x_.columns_from(0, 0));
    if (!rows_.empty()) compute_logits();
  }

 private:
  // x += attention(norm(x)), and then x += ffn(norm(x)). In a parallel layer, both read the same x.
  void run_layer(const Layer& layer) {
    const bool parallel = config_.wiring == Wiring::parallel;
    call_hook(Site::resid, x_);

    compute_qkv(layer);  // q, k, v = norm(x) W_qkv
    if (layer.state) {
      carry_state(*layer.state);  // z from a convolution or a delta rule
    } else {
      encode_positions(layer);  // turn q and k by their positions' angles
      attend();                 // z = softmax(q k^T / sqrt(d)) v
    }
    if (rows_.empty()) return;
    if (parallel) compute_hidden(layer);
    add_to_x(z_, layer.output, layer.attention_output_norm, Site::attn);  // x += z W_output
    norm_last(layer.attention_norm);

    if (layer.cross) attend_to_source(*layer.cross);  // the same, with the encoder's k and v

    if (!parallel) compute_hidden(layer);                             // hidden = activation(norm(x) W_up)
    add_to_x(hidden_, layer.down, layer.ffn_output_norm, Site::mlp);  // x += hidden W_down
    norm_last(layer.ffn_norm);
  }

  void compute_qkv(const Layer& layer) {
    const ConstRows input = branch_input(layer.attention_norm, Site::qkv_input);
    Rows output = qkv_.columns_from(0, 0);
    for (const Linear& part : layer.qkv) {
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
    if (drops_rows()) keep_only_logit_rows(qkv_);
    decoder_.attention_->attend(worker_, layer_, rows_, q_, z_, KeysOf::own);
    if (config_.gated_attention) {
      const ConstRows gates = v_.columns_from(v_.columns, z_.columns);
      for (const size_t r : own_rows())
        kernels_.gate(z_[r].data(), gates[r].data(), z_.columns, Activation::sigmoid, z_[r].data());
    }
    if (!rows_.empty()) call_hook(Site::z, z_);
  }

  void carry_state(const StateWeights& state) {
    decoder_.state_layers_.mix(worker_, layer_, state, rows_, qkv_, z_);
    if (drops_rows()) keep_only_logit_rows(z_);
    if (!rows_.empty()) call_hook(Site::state_output, z_);
  }

  void attend_to_source(const CrossAttention& cross) {
    project(branch_input(cross.norm, Site::cross_input), cross.q, q_);
    call_hook(Site::cross_q, q_);
    decoder_.attention_->attend(worker_, layer_, rows_, q_, z_, KeysOf::source);
    call_hook(Site::cross_z, z_);
    add_to_x(z_, cross.output, {}, Site::cross_attn);
    norm_last(cross.norm);
  }

  // Whether this step finishes the sources of an encoder-decoder.
  bool feeds_decoder() const { return stack_ != config_.last_stack() && layers_.end == stack_layers_.end; }

  // Each decoder layer's keys and values of the source are computed once, for all that will read them.
  void store_source() {
    const ConstRows states = normed_x(ends_.final_norm, Site::head_input);
    for (const size_t index : config_.layers_of(Stack::decoder).indices()) {
      if (index < step_.layers.begin || index >= step_.layers.end) continue;
      layer_ = index;
      const std::optional<CrossAttention>& cross = weights_.layers[index].cross;
      if (cross) project(states, cross->kv, k_.columns_from(0, cross->kv.outputs));
      call_hook(Site::cross_k, k_);
      call_hook(Site::cross_v, v_);
      decoder_.attention_->store(worker_, layer_, rows_, k_, v_);
    }
  }

  void compute_hidden(const Layer& layer) {
    // What is rounded to bytes next needs no finer GELU. Decoders keep theirs, as stored results rely on its
    // bits.
    const bool may_be_rough = config_.activation == Activation::gelu_erf && is_quantized(layer.down.format) &&
                              config_.attention.layers.front().bidirectional;
    project(
        branch_input(layer.ffn_norm, Site::up_input), layer.up, hidden_,
        {.activation = may_be_rough ? Activation::gelu_rough : config_.activation, .gated = config_.gated});
    call_hook(Site::down_input, hidden_);
  }

  ConstRows branch_input(const Norm& norm, Site site) {
    return normed_x(config_.wiring == Wiring::norm_last ? Norm{} : norm, site);
  }

  void norm_last(const Norm& norm) {
    if (config_.wiring == Wiring::norm_last) normalize(norm, x_, x_);
  }

  Rows normed_x(const Norm& norm, Site site) {
    const Rows input = norm || is_hooked(site) ? normed_ : x_;
    normalize(norm, x_, input);
    if (!norm && is_hooked(site)) {
      for (const size_t r : own_rows()) std::ranges::copy(x_[r], input[r].begin());
    }
    call_hook(site, input);
    return input;
  }

  // x += output_norm(input W). Unless someone must see the branch alone, the product does the adding.
  void add_to_x(ConstRows input, const Linear& linear, const Norm& output_norm, Site site) {
    if (output_norm || config_.branch_scale != 1 || is_hooked(site)) {
      project(input, linear, branch_);
      normalize(output_norm, branch_, branch_);
      for (const size_t r : own_rows()) scale(branch_[r], config_.branch_scale);
      call_hook(site, branch_);
      for (const size_t r : own_rows()) add(branch_[r], x_[r]);
    } else {
      project(input, linear, x_, {.add = true});
    }
  }

  void compute_logits() {
    Rows input = normed_x(ends_.final_norm, Site::head_input);
    if (worker_.index() == 0) decoder_.states_ = input;
    if (!step_.wants_logits || config_.head == Head::none) return;
    if (config_.transform != Activation::none) {
      project(input, weights_.transform, branch_, {.activation = config_.transform});
      normalize(weights_.transform_norm, branch_, branch_);
      input = branch_;
    }
    if (decoder_.uses_shortlist_) {
      return decoder_.shortlist_.run(worker_, decoder_.matmul_, input, decoder_.logits_.first(rows_.size()),
                                     step_.best_logits);
    }
    if (step_.only_logits.empty()) unembed(input, 0, weights_.head.outputs);
    for (const TokenId token : step_.only_logits)
      unembed(input, token / panel_width * panel_width, panel_width);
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
      kernels_.read_column(ends_.embedding, rows_[r].token, x.data());
      scale(x, config_.embedding_scale);
      if (config_.token_types != 0) {
        // A model with one type has it for both texts of a pair.
        const size_t type = std::min<size_t>(rows_[r].type, config_.token_types - 1);
        add(decoder_.types_.first(config_.token_types)[type], x);
      }
      if (config_.positions == Positions::learned) {
        add(position_row(r), x);
      } else if (config_.positions == Positions::sinusoidal) {
        for (size_t i = 0; i < config_.width; ++i) x[i] += (i % 2 == 0 ? sines(r, 0) : cosines(r, 0))[i / 2];
      }
    }
    normalize(ends_.embedding_norm, x_, x_);
  }

  std::span<const float> position_row(size_t r) {
    if (stack_ == Stack::encoder)
      return decoder_.positions_.first(ends_.positions.outputs)[learned_position(r)];
    kernels_.read_column(ends_.positions, learned_position(r), branch_[r].data());
    return branch_[r];
  }

  // Only encoders skip padding, so the text's earlier rows are in this step.
  size_t learned_position(size_t r) const {
    const size_t position = rows_[r].position;
    if (!config_.skips_padding()) return position;
    if (rows_[r].token == config_.padding_token) return 0;
    const std::span<const Row> earlier = rows_.first(r).last(std::min(position, r));
    return 1 + position -
           static_cast<size_t>(std::ranges::count(earlier, config_.padding_token, &Row::token));
  }

  void compute_angles() {
    for (size_t set = 0; set < config_.frequencies.size(); ++set) {
      const Frequencies& frequencies = config_.frequencies[set];
      for (const size_t r : own_rows()) {
        const bool is_long = rows_[r].is_long && !frequencies.long_values.empty();
        const std::vector<float>& values = is_long ? frequencies.long_values : frequencies.values;
        for (size_t i = 0; i < values.size(); ++i) {
          // The angle is rounded to f32, as it was in training.
          const auto [sin, cos] = math::sin_cos(static_cast<float>(rows_[r].position) * values[i]);
          cosines(r, set)[i] = static_cast<float>(cos) * frequencies.amplitude;
          sines(r, set)[i] = static_cast<float>(sin) * frequencies.amplitude;
        }
      }
    }
  }

  void normalize_and_rotate(const Norm& norm, Rows heads) {
    const AttentionShape::Layer& kind = config_.attention.layers[layer_];
    const bool rotates = config_.positions == Positions::rotary && kind.rotary;
    const size_t set = kind.window != 0 ? config_.frequencies.size() - 1 : 0;
    const size_t head_width = config_.attention.head_width();
    for (size_t column = 0; norm && column < heads.columns; column += padded(norm.size)) {
      const Rows head = heads.columns_from(column, padded(norm.size));
      normalize(norm, head, head);
    }
    for (const size_t r : own_rows()) {
      for (size_t column = 0; rotates && column < heads.columns; column += head_width)
        kernels_.rotate(&heads[r][column], cosines(r, set), sines(r, set),
                        config_.frequencies[set].values.size());
    }
  }

  // Once the last layer's keys and values are cached, the other rows have no further use.
  bool drops_rows() const {
    return layer_ + 1 == layers_.end && !feeds_decoder() && (hook_ == nullptr || !hook_->wants_every_row());
  }

  // Of x, and of what the layer has in hand.
  void keep_only_logit_rows(Rows in_hand) {
    if (decoder_.logit_rows_.size() == rows_.size()) return;
    worker_.alone([&] {
      for (const Rows values : {x_, in_hand}) {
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
    const std::vector<const Linear*>& matrices = decoder_.matrices_[layer_];
    const auto before = std::find(matrices.begin(), matrices.end() - 1, &linear);
    if (before + 1 != matrices.end()) return before[1];
    if (layer_ + 1 < layers_.end) return decoder_.matrices_[layer_ + 1].front();
    return config_.head != Head::none && !decoder_.uses_shortlist_ ? &weights_.head : nullptr;
  }

  void normalize(const Norm& norm, ConstRows input, Rows output) {
    const Range own = worker_.share(rows_.size());
    if (norm) kernels_.normalize(norm, input.slice(own), output.slice(own));
  }

  static void add(std::span<const float> from, std::span<float> to) {
#pragma omp simd
    for (size_t i = 0; i < to.size(); ++i) to[i] += from[i];
  }

  static void scale(std::span<float> values, float factor) {
    if (factor == 1) return;
    for (float& value : values) value *= factor;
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
    qkv_ = decoder_.qkv_.first(rows.size()).columns_from(0, config_.mixer_inputs(layer_));
    q_ = qkv_.columns_from(0, config_.query_width());
    k_ = q_.columns_from(q_.columns, config_.kv_width());
    v_ = k_.columns_from(k_.columns, config_.kv_width());
    z_ = decoder_.z_.first(rows.size()).columns_from(0, config_.mixer_outputs(layer_));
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
  Stack stack_;
  Range stack_layers_;
  Range layers_;
  const StackEnds& ends_;
  const Step& step_;
  size_t layer_;
  std::span<const Row> rows_;
  Rows x_;       // [rows, width], the residual stream
  Rows normed_;  // [rows, width]
  Rows qkv_;     // [rows, mixer_inputs], which in an attention layer holds the next three
  Rows q_;       // [rows, heads * head_width]
  Rows k_;       // [rows, kv_heads * head_width]
  Rows v_;       // likewise
  Rows z_;       // as q: for each head, its weighted sum of values
  Rows hidden_;  // [rows, ffn_width]
  Rows branch_;  // [rows, width], what is about to be added to x
};

Decoder::Decoder(const Weights& weights, const Compute& compute, size_t pages, size_t recent_pages)
    : weights_(weights),
      compute_(compute),
      max_rows_(max_rows(weights.config)),
      attention_(make_attention(
          compute.backend, weights.config.attention,
          {compute.threads, pages, std::min(weights.config.context, pages * page_size), recent_pages},
          *compute.kernels)),
      state_layers_(weights.config, *compute.kernels, recent_pages),
      matmul_(*compute.kernels, compute.threads, max_rows_,
              padded(std::max({weights.config.width, weights.config.ffn_width,
                               greatest(weights.config, &Config::mixer_outputs)}))),
      shortlist_(weights, *compute.kernels),
      types_(weights.config.token_types, weights.config.width),
      positions_(weights.config.has(Stack::encoder) ? weights.ends_of(Stack::encoder).positions.outputs : 0,
                 weights.config.width),
      residual_(max_rows_, weights.config.width),
      normed_(max_rows_, weights.config.width),
      branch_(max_rows_, weights.config.width),
      angles_(max_rows_, 2 * weights.config.frequencies.size() * angle_count(weights.config)),
      qkv_(max_rows_, greatest(weights.config, &Config::mixer_inputs)),
      z_(max_rows_, greatest(weights.config, &Config::mixer_outputs)),
      hidden_(max_rows_, weights.config.ffn_width),
      logits_(weights.config.has(Stack::decoder) ? usual_rows : max_rows_, weights.config.outputs()) {
  for (size_t type = 0; type < weights.config.token_types; ++type)
    compute.kernels->read_column(weights.types, type, types_.first(type + 1)[type].data());
  for (const Layer& layer : weights.layers) matrices_.push_back(layer.matrices());
}

// As far as these rows may need them, counting from 1 if padding is skipped.
void Decoder::read_positions(std::span<const Row> rows) {
  const Linear& positions = weights_.ends_of(Stack::encoder).positions;
  size_t end = 0;
  for (const Row& row : rows) end = std::max(end, std::min<size_t>(row.position + 2, positions.outputs));
  for (; known_positions_ < end; ++known_positions_)
    compute_.kernels->read_column(positions, known_positions_,
                                  positions_.first(end)[known_positions_].data());
}

Rows Decoder::run(const Step& step) {
  const Config& config = weights_.config;
  logit_rows_.clear();
  if (step.stack.value_or(config.last_stack()) == config.last_stack())
    std::ranges::copy_if(step.rows, std::back_inserter(logit_rows_), &Row::wants_logits);
  if (step.stack.value_or(config.last_stack()) == Stack::encoder) read_positions(step.rows);
  uses_shortlist_ = shortlist_.takes_step(logit_rows_.size(), step.best_logits);
  run_team(compute_.threads, [&](Worker& worker) { Pass(*this, worker, step).run(); });
  weights_.store.check_unchanged();
  return logits_.first(logit_rows_.size()).columns_from(0, config.outputs());
}

void Decoder::copy_page(PageId from, PageId to, size_t positions, PagePart part) {
  attention_->copy_page(from, to, positions, part);
  if (part == PagePart::recent) state_layers_.copy_page(from, to);
}

void Decoder::copy_page(PageId from, PageId to) {
  for (const PagePart part : {PagePart::lasting, PagePart::recent}) copy_page(from, to, page_size, part);
}

Rows Decoder::states() const {
  return states_.slice({0, logit_rows_.size()}).columns_from(0, weights_.config.width);
}

Rows Decoder::unembed(ConstRows residual, std::span<const TokenId> only_logits) {
  const Rows x = residual_.first(residual.rows);
  for (size_t r = 0; r < x.rows; ++r)
    std::fill(std::ranges::copy(residual[r].first(weights_.config.width), x[r].begin()).out, x[r].end(), 0.F);
  const std::vector<Row> rows(x.rows, {.wants_logits = true});
  const size_t end = weights_.config.layers();
  return run({rows, nullptr, {end, end}, only_logits});
}

}  // namespace attn_run
