// A text's states become its vector. Each channel adds its rows in order, so neither the vector width nor how
// the rows were split among steps changes a bit.
#include "pooling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "attn_run/base/math.h"

namespace attn_run {
namespace {

// Zeros, aligned and padded as the kernels need.
class PaddedVector {
 public:
  explicit PaddedVector(size_t size) : panels_(divide_up(size, panel_width)) {}
  explicit PaddedVector(std::span<const float> values) : PaddedVector(values.size()) {
    std::ranges::copy(values, data());
  }

  float* data() { return reinterpret_cast<float*>(panels_.data()); }
  Rows row() { return {data(), 1, panels_.size() * panel_width}; }

 private:
  struct alignas(64) Panel {
    std::array<float, panel_width> values{};
  };
  std::vector<Panel> panels_;
};

void add_scaled(std::span<float> sums, std::span<const float> values, float factor) {
  float* out = sums.data();
  const float* in = values.data();
#pragma omp simd
  for (size_t i = 0; i < sums.size(); ++i) out[i] += factor * in[i];
}

void divide(std::span<float> values, double divisor) {
  float* out = values.data();
  const auto by = static_cast<float>(divisor);
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) out[i] /= by;
}

void multiply_row(const Kernels& kernels, const Linear& linear, Rows input, Rows output, Epilogue epilogue) {
  PaddedVector scratch(multiply_scratch(1));
  const size_t panels = linear.outputs / panel_width;
  for (size_t panel = 0; panel < panels; ++panel) {
    kernels.multiply({&linear, input, output, epilogue}, panel, {0, 1},
                     linear.panel(std::min(panel + 1, panels - 1)),
                     reinterpret_cast<std::byte*>(scratch.data()));
  }
}

Activation kernel_for(Nonlinearity function) {
  switch (function) {
    case Nonlinearity::relu: return Activation::relu;
    case Nonlinearity::gelu: return Activation::gelu_erf;
    case Nonlinearity::silu: return Activation::silu;
    default: return Activation::none;
  }
}

void run_module(const VectorModule& module, const Kernels& kernels, std::vector<float>& values) {
  if (module.kind == VectorModule::Kind::normalize) {
    values.resize(module.outputs);
    double squares = 0;
    for (const double value : values) squares += value * value;
    return divide(values, std::max(std::sqrt(squares), 1e-12));
  }
  PaddedVector input(values);
  PaddedVector output(module.outputs);
  const std::span outputs(output.data(), module.outputs);
  if (module.kind == VectorModule::Kind::layer_norm) {
    kernels.normalize(module.norm, input.row(), output.row());
  } else {
    multiply_row(kernels, module.linear, input.row(), output.row(), {kernel_for(module.activation)});
    squash(module.activation, outputs);
    if (module.residual) multiply_row(kernels, *module.residual, input.row(), output.row(), {.add = true});
    if (module.adds_input && !module.residual) add_scaled(outputs, values, 1);
  }
  values.assign(outputs.begin(), outputs.end());
}

}  // namespace

void squash(Nonlinearity function, std::span<float> values) {
  const auto sigmoid = [](double x) { return 1 / (1 + math::exp(std::clamp(-x, -200.0, 200.0))); };
  for (float& value : values) {
    if (function == Nonlinearity::sigmoid) value = static_cast<float>(sigmoid(value));
    if (function == Nonlinearity::tanh) value = static_cast<float>(2 * sigmoid(2.0 * value) - 1);
  }
}

PooledSequence::PooledSequence(std::vector<TokenId> ids, std::shared_ptr<const Pipeline> pipeline,
                               size_t first, size_t columns, Hooks own)
    : Sequence(std::move(ids), std::move(own)),
      pipeline_(std::move(pipeline)),
      first_(first),
      columns_(columns) {
  const std::vector<Pooling>& modes = pipeline_->pooling;
  reads_states = !modes.empty();
  // The last layer skips the rows that nobody reads.
  logit_rows = {first, tokens.size()};
  if (modes.empty() || modes == std::vector{Pooling::first}) logit_rows.end = first + 1;
  if (modes == std::vector{Pooling::last}) logit_rows.begin = tokens.size() - 1;
}

void PooledSequence::read(size_t position, Rows rows, const Compute& compute) {
  if (next_ == logit_rows.end) return;
  values.resize(std::max<size_t>(pipeline_->pooling.size(), 1) * columns_);
  for (size_t row = std::max(next_, position) - position; row < rows.rows; ++row)
    pool(position + row, rows[row].first(columns_));
  next_ = std::max(next_, position + rows.rows);
  if (next_ < logit_rows.end) return;
  finish_pooling();
  for (const VectorModule& module : pipeline_->modules) run_module(module, *compute.kernels, values);
  if (reads_states) values.resize(pipeline_->dimensions);
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail("the model gave a number that is not finite. Its weights may be damaged.");
}

void PooledSequence::pool(size_t position, std::span<const float> state) {
  if (!reads_states) std::ranges::copy(state, values.begin());
  for (size_t at = 0; const Pooling mode : pipeline_->pooling) {
    const std::span out = std::span(values).subspan(std::exchange(at, at + columns_), columns_);
    const bool picks = mode == Pooling::first || mode == Pooling::max || mode == Pooling::last;
    if (!picks) {
      add_scaled(out, state, mode == Pooling::weighted_mean ? static_cast<float>(position + 1) : 1);
    } else if (position == (mode == Pooling::last ? tokens.size() - 1 : first_)) {
      std::ranges::copy(state, out.begin());
    } else if (mode == Pooling::max) {
#pragma omp simd
      for (size_t i = 0; i < columns_; ++i) out[i] = out[i] > state[i] ? out[i] : state[i];
    }
  }
}

void PooledSequence::finish_pooling() {
  const auto count = static_cast<double>(tokens.size() - first_);
  for (size_t at = 0; const Pooling mode : pipeline_->pooling) {
    const std::span out = std::span(values).subspan(std::exchange(at, at + columns_), columns_);
    if (mode == Pooling::mean) divide(out, count);
    if (mode == Pooling::mean_over_root) divide(out, std::sqrt(count));
    if (mode == Pooling::weighted_mean)
      divide(out, count * static_cast<double>(first_ + 1 + tokens.size()) / 2);
  }
  if (pipeline_->state_scale == 1) return;
  for (float& value : values) value *= pipeline_->state_scale;
}

}  // namespace attn_run
