// Decoding waits for memory, and in a small model the head is a fifth to a half of what it reads. Yet greedy
// and top-k decoding use only a few logits. So a 4-bit copy of the head puts a bound on each, and the real
// head computes just the panels whose bounds reach the best. No token changes.
//
// The bound is statistical, as a strict one would leave out too little. Each input has a random dither d from
// 0 to 16, and a weight w is coded as u = (w + 127 + d) / 17. The remainder is then uniform, whatever w is,
// and independent from input to input. So unless the weights or the row x were fitted to the dither, the
// error that the remainders leave in a sum is sub-Gaussian, with a deviation of sqrt(24) |x|. It passes nine
// of those less than once in 10^16 times.
#include "attn_run/model/shortlist.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "attn_run/base/hash.h"

namespace attn_run {
namespace {

constexpr size_t step_bytes = 4 * panel_width;
constexpr int code_step = 17;
constexpr float deviations = 9;
constexpr float remainder_variance = (code_step * code_step - 1) / 12.F;

// The copy is a q4 matrix that reads u as 16 (u - 7.5), and its scales make that 17.
constexpr int copy_grid = 0x8F;
static_assert(q4_value(0, copy_grid) == -120 && q4_value(15, copy_grid) == 120);

// With more, the step no longer waits for memory alone.
constexpr size_t most_rows = 4;

// The head must be too large for a core's cache, and a fair share of the model.
bool is_worth_a_copy(const Weights& weights) {
  const Config& config = weights.config;
  if (config.head != Head::tokens || config.logit_cap != 0 || weights.head.format != PanelFormat::q8)
    return false;
  size_t layer_bytes = 0;
  for (const size_t layer : config.layers_of(config.last_stack()).indices())
    layer_bytes += weights.layers[layer].bytes();
  return weights.head.bytes() >= std::max<size_t>(2 << 20, layer_bytes / 4);
}

// A row that is not finite is refused later, and until then must not spoil a sort.
float ordered(float value) { return std::isnan(value) ? INFINITY : value; }

}  // namespace

Shortlist::Shortlist(const Weights& weights, const Kernels& kernels)
    : head_(weights.head),
      kernels_(kernels),
      tokens_(weights.config.outputs()),
      panels_(divide_up(tokens_, panel_width)),
      pays_(is_worth_a_copy(weights)) {}

bool Shortlist::takes_step(size_t rows, size_t best) {
  if (!pays_ || rows == 0 || rows > most_rows || best == 0 || best > panels_ / 8 / rows) return false;
  if (wait_ > 0) {
    --wait_;
    return false;
  }
  if (copy_.panels == nullptr) {
    for (size_t i = dither_.size(); i < head_.inputs; ++i)
      dither_.push_back(static_cast<uint8_t>(random_bits(0, i) % code_step));
    for (size_t i = offsets_.size(); i < head_.inputs * panel_width; ++i)
      offsets_.push_back(127 + dither_[i / step_bytes * 4 + i % 4]);
    codes_ = Buffer(panels_ * panel_bytes(PanelFormat::q4, head_.inputs), Buffer::Pages::huge);
    scales_ = Buffer(head_.outputs * sizeof(float));
    row_ = Buffer(head_.inputs * sizeof(float));
    copy_ = head_;
    copy_.format = PanelFormat::q4;
    copy_.panels = codes_.as().data();
    copy_.scales = scales_.as<float>().data();
  }
  margins_.resize(rows);
  bounds_.resize(rows * panels_);
  picked_.clear();
  is_picked_.assign(panels_, false);
  return true;
}

void Shortlist::run(Worker& worker, Matmul& matmul, ConstRows input, Rows logits, size_t best) {
  if (!is_filled_) fill_copy(worker.share(panels_));
  matmul.run(worker, copy_, input, logits);
  worker.alone([&] {
    is_filled_ = true;
    for (size_t r = 0; r < input.rows; ++r) margins_[r] = margin(input[r]);
  });
  find_bounds(worker.share(panels_), logits);

  worker.alone([&] { pick_likeliest(input.rows, best); });
  const size_t likeliest = picked_.size();
  matmul.run_panels(worker, head_, input, logits, std::span(picked_).first(likeliest));
  worker.alone([&] { pick_rivals(logits, best); });
  matmul.run_panels(worker, head_, input, logits, std::span(picked_).subspan(likeliest));
}

void Shortlist::fill_copy(Range panels) {
  for (const size_t panel : panels.indices()) {
    const auto* weights = reinterpret_cast<const int8_t*>(head_.panel(panel));
    const uint8_t* offset = offsets_.data();
    uint8_t* out = &codes_.as<uint8_t>()[panel * panel_bytes(PanelFormat::q4, head_.inputs)];
    for (size_t first = 0; first < offsets_.size(); first += 2 * step_bytes, out += step_bytes) {
      if (first % (group_steps * step_bytes) == 0) out = std::fill_n(out, panel_width, copy_grid);
      const auto code = [=](size_t i) { return static_cast<uint16_t>(weights[i] + offset[i]) / code_step; };
#pragma omp simd
      for (size_t i = 0; i < step_bytes; ++i)
        out[i] = static_cast<uint8_t>(code(first + i) + 16 * code(first + step_bytes + i));
    }
    for (size_t column = panel * panel_width; column < (panel + 1) * panel_width; ++column)
      scales_.as<float>()[column] = head_.scales[column] * (code_step / 16.F);
  }
}

// w = 17 (u - 7.5) + (8.5 - d) + (remainder - 8). The copy has the first term, and this is the other two.
float Shortlist::margin(std::span<const float> input) {
  const std::span<float> x = row_.as<float>();
  for (size_t i = 0; i < x.size(); ++i) x[i] = input[i] * head_.gains[i] + head_.shifts[i];
  kernels_.hadamard(x.data(), x.size());
  float dithered = 0;
  float squares = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    dithered += x[i] * (8.5F - static_cast<float>(dither_[i]));
    squares += x[i] * x[i];
  }
  // Never below 0, so that an estimate which is left in place stays below its bound.
  return std::max(dithered + deviations * std::sqrt(remainder_variance * squares), 0.F);
}

void Shortlist::find_bounds(Range panels, ConstRows estimates) {
  for (size_t r = 0; r < estimates.rows; ++r) {
    for (const size_t panel : panels.indices()) {
      const float* values = &estimates[r][panel * panel_width];
      const float* scales = head_.scales + panel * panel_width;
      const float margin = margins_[r];
      alignas(64) std::array<float, panel_width> bounds;
#pragma omp simd
      for (size_t i = 0; i < panel_width; ++i) bounds[i] = values[i] + margin * scales[i];
      bounds_[r * panels_ + panel] =
          ordered(kernels_.maximum(std::span(bounds).first(tokens_of(panel).size())));
    }
  }
}

// The panels with the greatest bounds. They hold at least `best` tokens.
void Shortlist::pick_likeliest(size_t rows, size_t best) {
  std::vector<size_t> order(panels_);
  std::iota(order.begin(), order.end(), 0);
  for (size_t r = 0; r < rows; ++r) {
    std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(best), std::greater(),
                              [&](size_t panel) { return bounds_[r * panels_ + panel]; });
    for (const size_t panel : std::span(order).first(best)) pick(panel);
  }
}

// The other panels that may hold a logit as great as the least of the `best` so far.
void Shortlist::pick_rivals(ConstRows logits, size_t best) {
  for (size_t r = 0, known = picked_.size(); r < logits.rows; ++r) {
    std::vector<float> found;
    for (const size_t panel : std::span(picked_).first(known)) {
      for (const size_t token : tokens_of(panel).indices()) found.push_back(ordered(logits[r][token]));
    }
    std::ranges::nth_element(found, found.begin() + static_cast<ptrdiff_t>(best - 1), std::greater());
    for (size_t panel = 0; panel < panels_; ++panel) {
      if (bounds_[r * panels_ + panel] >= found[best - 1]) pick(panel);
    }
  }
  // Where many tokens are about as likely, this costs more than the whole head. If that goes on, it pauses.
  constexpr float most_credit = 2;
  const float saved = 0.45F - static_cast<float>(picked_.size()) / static_cast<float>(panels_);
  if (credit_ + saved < 0) wait_ = 2 * first_wait;
  credit_ = std::clamp(credit_ + saved, 0.F, most_credit);
}

void Shortlist::pick(size_t panel) {
  if (!is_picked_[panel]) picked_.push_back(panel);
  is_picked_[panel] = true;
}

Range Shortlist::tokens_of(size_t panel) const {
  return {panel * panel_width, std::min((panel + 1) * panel_width, tokens_)};
}

}  // namespace attn_run
