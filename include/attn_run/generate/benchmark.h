#pragma once

#include "attn_run/generate/runner.h"

namespace attn_run {

// Random tokens through the decoder, with no drafting and no prefix reuse. A count of 0 skips its part.
struct BenchmarkSize {
  size_t prefill = 512;
  size_t decode = 128;
  size_t depth = 0;  // the position at which decoding starts
  size_t sequences = 1;
  size_t repeats = 5;
};

// Tokens per second over all the sequences: the medians of the repeats.
struct Rates {
  double prefill = 0;
  double decode = 0;
};

Rates measure_rates(const Weights& weights, const RunnerOptions& options, const BenchmarkSize& size);

}  // namespace attn_run
