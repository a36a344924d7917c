// LFM2's short convolution, and Qwen3.5's gated delta rule (Gated DeltaNet). Their first projections give
//   convolution  B, C, x                                 out = C * convolve(B * x)
//   delta        q, k, v, gate, then beta and decay      out = norm(delta_rule(silu(convolve(q, k, v)))) *
//   silu(gate)
// Both fall into slices that share nothing: some columns, or a key head with its value heads. A task is one
// slice of one sequence.
#include "attn_run/model/state_layers.h"

#include <algorithm>
#include <cmath>

namespace attn_run {
namespace {

struct Slices {
  size_t count = 0;
  size_t floats = 0;  // in the state of each
};

Slices slices_of(const Config& config, size_t layer) {
  const StateShape& shape = config.state;
  const size_t history = shape.taps - 1;
  switch (config.attention.layers[layer].mixer) {
    case Mixer::convolution: return {padded(config.width) / panel_width, history * panel_width};
    case Mixer::delta: {
      const size_t values = shape.value_width() / shape.key_heads;
      return {shape.key_heads, history * (2 * padded(shape.key_size) + values) + shape.key_size * values};
    }
    default: return {};
  }
}

std::vector<size_t> state_offsets(const Config& config) {
  std::vector<size_t> offsets{0};
  for (size_t layer = 0; layer < config.layers(); ++layer) {
    const Slices slices = slices_of(config, layer);
    offsets.push_back(offsets.back() + slices.count * slices.floats);
  }
  return offsets;
}

}  // namespace

StateLayers::StateLayers(const Config& config, const Kernels& kernels, size_t pages)
    : config_(config),
      kernels_(kernels),
      offsets_(state_offsets(config)),
      pages_(pages * offsets_.back() * sizeof(float), Buffer::Pages::huge),
      unit_gains_(2 * padded(config.state.key_size)) {
  // k gets a length of 1, and q one of 1 / sqrt(size).
  const size_t size = config.state.key_size;
  for (size_t i = 0; i < size; ++i) {
    unit_gains_[i] = 1 / static_cast<float>(size);
    unit_gains_[padded(size) + i] = 1 / std::sqrt(static_cast<float>(size));
  }
}

size_t StateLayers::page_bytes(const Config& config) { return state_offsets(config).back() * sizeof(float); }

void StateLayers::mix(Worker& worker, size_t layer, const StateWeights& weights, std::span<const Row> rows,
                      Rows in, Rows out) const {
  const bool is_delta = config_.attention.layers[layer].mixer == Mixer::delta;
  if (is_delta) {
    const size_t heads = padded(config_.state.value_heads);
    for (const size_t r : worker.share(rows.size()).indices())
      kernels_.delta_gates(&in[r][in.columns - 2 * heads], &in[r][in.columns - heads], weights.decay_rates,
                           heads);
  }
  const size_t slices = slices_of(config_, layer).count;
  worker.share_out([&](size_t owner, auto claim) {
    const Range own = even_part(slices, owner, worker.count());
    size_t task = claim();
    size_t first_task = 0;  // of this sequence
    for (Range run = sequence_run(rows, 0); run.size() > 0; run = sequence_run(rows, run.end)) {
      for (; task < first_task + own.size(); task = claim()) {
        const size_t slice = own.begin + task - first_task;
        for (Range part{run.begin, run.begin}; (part.begin = part.end) < run.end;) {
          part.end = std::min(run.end, part.begin + page_size - rows[part.begin].position % page_size);
          float* state = state_for(layer, slice, rows[part.begin]);
          if (is_delta) {
            apply_delta_rule(weights, slice, state, in.slice(part), out.slice(part));
          } else {
            convolve(weights, slice, state, in.slice(part), out.slice(part));
          }
        }
      }
      first_task += own.size();
    }
  });
}

void StateLayers::copy_page(PageId from, PageId to) {
  const std::span<float> pages = pages_.as<float>();
  std::ranges::copy(pages.subspan(from * offsets_.back(), offsets_.back()),
                    pages.data() + to * offsets_.back());
}

// A page's first row takes the state over from the page before.
float* StateLayers::state_for(size_t layer, size_t slice, const Row& row) const {
  const size_t floats = slices_of(config_, layer).floats;
  const auto on_page = [&](size_t index) {
    return &pages_.as<float>()[row.pages_of(PagePart::recent)[index] * offsets_.back() + offsets_[layer] +
                               slice * floats];
  };
  const size_t page = row.position / page_size;
  if (row.position == 0) {
    std::fill_n(on_page(page), floats, 0.F);
  } else if (row.position % page_size == 0) {
    std::copy_n(on_page(page - 1), floats, on_page(page));
  }
  return on_page(page);
}

void StateLayers::convolve(const StateWeights& weights, size_t slice, float* state, Rows in, Rows out) const {
  const size_t width = out.columns;
  const size_t first = slice * panel_width;
  for (size_t r = 0; r < in.rows; ++r)
    kernels_.gate(&in[r][first], &in[r][2 * width + first], panel_width, Activation::none, &out[r][first]);
  kernels_.convolve(weights.taps.columns_from(first, panel_width), state,
                    out.columns_from(first, panel_width), Activation::none);
  for (size_t r = 0; r < in.rows; ++r)
    kernels_.gate(&out[r][first], &in[r][width + first], panel_width, Activation::none, &out[r][first]);
}

void StateLayers::apply_delta_rule(const StateWeights& weights, size_t key_head, float* state, Rows in,
                                   Rows out) const {
  const StateShape& shape = config_.state;
  const auto convolved = [&](size_t first, size_t columns) {
    const Rows values = in.columns_from(first, columns);
    kernels_.convolve(weights.taps.columns_from(first, columns), state, values, Activation::silu);
    state += (shape.taps - 1) * columns;
    return values;
  };
  const auto of_unit_length = [&](size_t part) {
    const size_t columns = padded(shape.key_size);
    const Rows values = convolved(part * shape.key_width() + key_head * columns, columns);
    const Norm norm{shape.key_size, 1e-6F / static_cast<float>(shape.key_size), &unit_gains_[part * columns]};
    kernels_.normalize(norm, values, values);
    return values.columns_from(0, shape.key_size);
  };
  const Rows q = of_unit_length(0);
  const Rows k = of_unit_length(1);

  const size_t group = shape.value_heads / shape.key_heads;
  const size_t columns = padded(shape.value_size);
  const size_t betas = 2 * (shape.key_width() + shape.value_width());
  for (size_t i = 0; i < group; ++i) {
    const size_t head = shape.interleaved ? i * shape.key_heads + key_head : key_head * group + i;
    const size_t first = 2 * shape.key_width() + head * columns;
    const Rows v = convolved(first, columns);
    const Rows result = out.columns_from(head * columns, columns);
    kernels_.delta_rule({state, q, k, v, in.columns_from(betas + padded(shape.value_heads) + head, 1),
                         in.columns_from(betas + head, 1), result});
    state += shape.key_size * columns;
    kernels_.normalize(weights.norm, result, result);
    for (size_t r = 0; r < in.rows; ++r) {
      float* row = result[r].data();
      kernels_.gate(row, &in[r][first + shape.value_width()], columns, Activation::silu, row);
    }
  }
}

}  // namespace attn_run
