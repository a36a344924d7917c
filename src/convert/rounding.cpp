#include "rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "feedback.h"

namespace attn_run {
namespace {

using PanelInts = std::array<int32_t, panel_width>;
using PanelWords = std::array<uint32_t, panel_width>;

// Adding this rounds a float to the nearest integer, which then stands in its low bits.
constexpr float rounder = 0x1.8p23F;

// These are written so that compilers vectorize them.
float rounded(float x) { return (x + rounder) - rounder; }
float greater(float a, float b) { return a > b ? a : b; }
float lesser(float a, float b) { return a < b ? a : b; }
float between(float least, float x, float most) { return lesser(greater(x, least), most); }

// Sets each column's unit so that its greatest magnitude is 127. Returns the units' reciprocals.
PanelRow choose_scales(ConstRows weights, PanelRow& scales) {
  scales.fill(1e-28F);
  for (size_t input = 0; input < weights.rows; input += 2) {
    const float* even = weights[input].data();
    const float* odd = weights[input + 1].data();
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c)
      scales[c] = greater(scales[c], greater(std::abs(even[c]), std::abs(odd[c])));
  }
  PanelRow reciprocals;
  for (size_t c = 0; c < panel_width; ++c) {
    reciprocals[c] = 127 / scales[c];
    scales[c] /= 127;
  }
  return reciprocals;
}

// A grid for each column, in the terms of q4_value.
struct Grids {
  PanelRow steps;
  PanelRow shifts;
  PanelRow lowest;  // the value of code 0
};

// The grids that span `low` to `high`, with their steps and their shifts nudged by so many.
Grids grids_near(const PanelRow& low, const PanelRow& high, float step_nudge, float shift_nudge) {
  const auto whole = [](float x) { return static_cast<float>(static_cast<int>(x)); };
  Grids grids;
#pragma omp simd
  for (size_t c = 0; c < panel_width; ++c) {
    const float step = between(1, rounded(lesser((high[c] - low[c]) / 15, 16)) + step_nudge, 16);
    const float shift = 8 + rounded(between(-8, -2 * (low[c] + high[c]) / step, 8)) + shift_nudge;
    // Past these, code 15 would stand for more than 127, or code 0 for less than -127.
    const float least = greater(38 - whole(508 / step), 0);
    const float most = lesser(whole(511 / step) - 22, 15);
    grids.steps[c] = step;
    grids.shifts[c] = between(least, shift, most);
    grids.lowest[c] = -whole((22 + grids.shifts[c]) * step / 4);
  }
  return grids;
}

// Four inputs at a time, in the layout of a q8 panel.
void pack_q8(ConstRows weights, const PanelRow& factors, std::byte* out, PanelInts& sums) {
  const size_t stride = weights.stride;
  for (size_t first = 0; first < weights.rows; first += 4) {
    const float* rows = weights[first].data();
    PanelWords words;
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c) {
      const auto code0 = static_cast<int32_t>(rounded(rows[c] * factors[c]));
      const auto code1 = static_cast<int32_t>(rounded(rows[stride + c] * factors[c]));
      const auto code2 = static_cast<int32_t>(rounded(rows[2 * stride + c] * factors[c]));
      const auto code3 = static_cast<int32_t>(rounded(rows[3 * stride + c] * factors[c]));
      words[c] =
          static_cast<uint32_t>((code0 & 255) | (code1 & 255) << 8 | (code2 & 255) << 16 | code3 << 24);
      sums[c] += code0 + code1 + code2 + code3;
    }
    std::memcpy(out + first * panel_width, words.data(), sizeof words);
  }
}

// Rounds one group of weights, from its last input to its first.
class GroupRounding {
 public:
  // `wanted` has the feedback from later groups, and `feedback` is this group's own square of it.
  void start(ConstRows exact, ConstRows wanted, ConstRows feedback) {
    exact_ = exact;
    wanted_ = wanted;
    for (size_t i = 0; i < group_inputs; ++i) {
      miss_costs_[i] = feedback[i][i];
      std::ranges::copy(feedback[i].subspan(i + 1), feedback_[i].begin() + static_cast<ptrdiff_t>(i + 1));
    }
  }

  // Each of these two writes the group's bytes, and adds the int8 weights that they stand for to `sums`.
  void write_q8(std::byte* group, PanelInts& sums) {
    Grids whole_numbers{};
    whole_numbers.steps.fill(1);
    round_to(whole_numbers, -127, 127);
    pack_q8({codes_[0].data(), group_inputs, panel_width}, whole_numbers.steps, group, sums);
  }

  void write_q4(std::byte* group, PanelInts& sums) {
    const Grids grids = cheapest_grids();
    round_to(grids, 0, 15);
    PanelRow code_sums{};
    for (size_t first = 0; first < group_inputs; first += 8) {
      PanelWords words{};
      for (size_t i = 0; i < 8; ++i) {
        const PanelRow& codes = codes_[first + i];
        const auto place = static_cast<uint32_t>(i % 4 * 8 + (i & 4));
#pragma omp simd
        for (size_t c = 0; c < panel_width; ++c) {
          words[c] |= static_cast<uint32_t>(static_cast<int32_t>(codes[c])) << place;
          code_sums[c] += codes[c];
        }
      }
      std::memcpy(group + panel_width + first / 8 * sizeof words, words.data(), sizeof words);
    }
    for (size_t c = 0; c < panel_width; ++c) {
      group[c] = static_cast<std::byte>(static_cast<int>(grids.steps[c] - 1 + 16 * grids.shifts[c]));
      sums[c] += static_cast<int32_t>(code_sums[c] * grids.steps[c] + group_inputs * grids.lowest[c]);
    }
  }

  // Of the weights that were written.
  ConstRows errors() const { return {errors_[0].data(), group_inputs, panel_width}; }

 private:
  // Tries the grids around the obvious one. Each column takes that which costs it least.
  Grids cheapest_grids() {
    PanelRow low{};
    PanelRow high{};
    for (size_t i = 0; i < group_inputs; ++i) {
      const float* row = wanted_[i].data();
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        low[c] = lesser(low[c], row[c]);
        high[c] = greater(high[c], row[c]);
      }
    }
    Grids best{};
    PanelRow least;
    least.fill(INFINITY);
    for (const float step_nudge : {-1.F, 0.F, 1.F}) {
      for (const float shift_nudge : {-1.F, 0.F, 1.F}) {
        const Grids grids = grids_near(low, high, step_nudge, shift_nudge);
        const PanelRow costs = round_to(grids, 0, 15);
#pragma omp simd
        for (size_t c = 0; c < panel_width; ++c) {
          // Arithmetic on small whole numbers in place of a branch, which would not vectorize.
          const float wins = costs[c] > least[c] ? 0 : 1;
          best.steps[c] += wins * (grids.steps[c] - best.steps[c]);
          best.shifts[c] += wins * (grids.shifts[c] - best.shifts[c]);
          best.lowest[c] += wins * (grids.lowest[c] - best.lowest[c]);
          least[c] = lesser(costs[c], least[c]);
        }
      }
    }
    return best;
  }

  // What input i should be, to cancel the errors after it. They are taken eight at a time; the factors of any
  // that are not after it are 0.
  PanelRow target(size_t i) const {
    PanelRow sums;
    const float* from = wanted_[i].data();
    for (size_t first = i / 8 * 8; first < group_inputs; first += 8, from = sums.data()) {
      std::array<float, 8> f;
      std::copy_n(&feedback_[i][first], f.size(), f.begin());
      const PanelRow* e = &errors_[first];
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        sums[c] = from[c] + (((f[0] * e[0][c] + f[1] * e[1][c]) + (f[2] * e[2][c] + f[3] * e[3][c])) +
                             ((f[4] * e[4][c] + f[5] * e[5][c]) + (f[6] * e[6][c] + f[7] * e[7][c])));
      }
    }
    return sums;
  }

  // Returns what the misses cost each column.
  PanelRow round_to(const Grids& grids, float least_code, float most_code) {
    PanelRow reciprocals;
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c) reciprocals[c] = 1 / grids.steps[c];
    PanelRow costs{};
    for (size_t i = group_inputs; i-- > 0;) {
      const PanelRow aim = target(i);
      const float* exact = exact_[i].data();
      const float miss_cost = miss_costs_[i];
#pragma omp simd
      for (size_t c = 0; c < panel_width; ++c) {
        const float code =
            rounded(between(least_code, (aim[c] - grids.lowest[c]) * reciprocals[c], most_code));
        const float value = grids.lowest[c] + code * grids.steps[c];
        const float miss = (aim[c] - value) * miss_cost;
        codes_[i][c] = code;
        errors_[i][c] = exact[c] - value;
        costs[c] += miss * miss;
      }
    }
    return costs;
  }

  ConstRows exact_;
  ConstRows wanted_;
  std::array<std::array<float, group_inputs>, group_inputs> feedback_{};  // above the diagonal
  std::array<float, group_inputs> miss_costs_{};
  alignas(64) std::array<PanelRow, group_inputs> codes_{};
  alignas(64) std::array<PanelRow, group_inputs> errors_{};
};

// Rounds one segment, in units. Once a weight is rounded, its place holds its error. The errors after a
// stretch of inputs are fed back to all of it in one product, so that they are read once for many groups.
void round_segment(const Kernels& kernels, Rows weights, ConstRows feedback, PanelFormat format,
                   std::byte* out, PanelInts& sums) {
  constexpr size_t stretch = 6 * group_inputs;
  const auto feed_back = [&](Range from, Range to, Rows wanted) {
    add_product(kernels, feedback.slice(to).columns_from(from.begin, from.size()), weights.slice(from),
                wanted);
  };
  alignas(64) std::array<float, stretch * panel_width> memory;
  GroupRounding rounding;
  for (size_t end = weights.rows; end > 0; end -= std::min(end, stretch)) {
    const Range part{end - std::min(end, stretch), end};
    const Rows wanted{memory.data(), part.size(), panel_width};
    copy_rows(weights.slice(part), wanted);
    feed_back({end, weights.rows}, part, wanted);
    for (size_t group_end = end; group_end > part.begin; group_end -= group_inputs) {
      const Range group{group_end - group_inputs, group_end};
      const Rows aims = wanted.slice({group.begin - part.begin, group.end - part.begin});
      feed_back({group.end, end}, group, aims);
      rounding.start(weights.slice(group), aims,
                     feedback.slice(group).columns_from(group.begin, group_inputs));
      std::byte* bytes = out + panel_bytes(format, group.begin);
      format == PanelFormat::q4 ? rounding.write_q4(bytes, sums) : rounding.write_q8(bytes, sums);
      copy_rows(rounding.errors(), weights.slice(group));
    }
  }
}

}  // namespace

ColumnTotals round_to_nearest(ConstRows weights, std::span<std::byte> panel) {
  ColumnTotals totals;
  pack_q8(weights, choose_scales(weights, totals.scales), panel.data(), totals.sums);
  return totals;
}

ColumnTotals round_with_feedback(const Kernels& kernels, Rows weights, ConstRows feedback, PanelFormat format,
                                 std::span<std::byte> panel) {
  ColumnTotals totals;
  const PanelRow reciprocals = choose_scales(weights, totals.scales);
  for (size_t input = 0; input < weights.rows; ++input) {
    float* row = weights[input].data();
#pragma omp simd
    for (size_t c = 0; c < panel_width; ++c) row[c] *= reciprocals[c];
  }
  for (const Range segment : segments_of(feedback)) {
    round_segment(kernels, weights.slice(segment), feedback.slice(segment), format,
                  &panel[panel_bytes(format, segment.begin)], totals.sums);
  }
  return totals;
}

NewMatrix::NewMatrix(TensorStore& store, const std::string& name, PanelFormat format, size_t inputs,
                     size_t outputs)
    : panels{store.add_panels(name, format, inputs, outputs).data(), outputs / panel_width,
             panel_bytes(format, inputs)},
      gains(store.add<float>(name + ".gains", DType::f32, {inputs})),
      shifts(store.add<float>(name + ".shifts", DType::f32, {inputs})),
      bias(store.add<float>(name + ".bias", DType::f32, {outputs})),
      scales(store.add<float>(name + ".scales", DType::f32, {outputs})),
      sums(store.add<int32_t>(name + ".sums", DType::i32, {outputs})) {}

void NewMatrix::record(size_t panel, const ColumnTotals& totals) const {
  std::ranges::copy(totals.scales, &scales[block(panel).begin]);
  std::ranges::copy(totals.sums, &sums[block(panel).begin]);
}

}  // namespace attn_run
