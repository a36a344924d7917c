#include "attn_run/generate/benchmark.h"

#include <algorithm>
#include <chrono>

#include "attn_run/attention/page_tables.h"
#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/machine.h"
#include "attn_run/generate/logits.h"
#include "attn_run/generate/plan.h"
#include "attn_run/model/cache_size.h"

namespace attn_run {
namespace {

// Sequences of up to `length` random tokens.
class Rig {
 public:
  Rig(const Weights& weights, const RunnerOptions& options, size_t sequences, size_t length)
      : options_(options),
        vocabulary_(weights.config.vocabulary),
        tables_(sequences, length),
        decoder_(weights, options.compute, tables_.total_pages()) {}

  // Runs these positions of every sequence, and picks the token after the last.
  void run(Range positions) {
    for (size_t sequence = 0; sequence < tables_.sequences(); ++sequence) {
      for (const size_t position : positions.indices()) {
        rows_.push_back({.sequence = static_cast<uint32_t>(sequence),
                         .position = static_cast<uint32_t>(position),
                         .token = static_cast<TokenId>(random_bits(sequence, position) % vocabulary_),
                         .wants_logits = position + 1 == positions.end,
                         .pages = tables_.of(sequence)});
        if (rows_.size() == Decoder::usual_rows) step();
      }
    }
    if (!rows_.empty()) step();
  }

 private:
  void step() {
    const Rows logits = decoder_.run({.rows = rows_, .hook = options_.hook.get(), .best_logits = 1});
    const Compute& compute = options_.compute;
    parallel_for(compute.threads, logits.rows,
                 [&](size_t row) { best_token(*compute.kernels, logits[row]); });
    rows_.clear();
  }

  const RunnerOptions& options_;
  size_t vocabulary_;
  PageTables tables_;
  Decoder decoder_;
  std::vector<Row> rows_;
};

double median_rate(size_t tokens, size_t repeats, const std::function<void()>& work) {
  if (tokens == 0) return 0;
  std::vector<double> seconds;
  for (size_t i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return 2 * static_cast<double>(tokens) / (seconds[(repeats - 1) / 2] + seconds[repeats / 2]);
}

}  // namespace

Rates measure_rates(const Weights& weights, const RunnerOptions& options, const BenchmarkSize& size) {
  const Range decoded{size.depth, size.depth + size.decode};
  check_fits(weights.config, "the prefill", size.prefill);
  check_fits(weights.config, "the depth with the decoded tokens", decoded.end);
  const size_t length = std::max({size.prefill, decoded.end, size_t{1}});
  const uint64_t cache = bytes_of_pages(weights.config, size.sequences * divide_up(length, page_size));
  if (cache > available_memory()) {
    fail("the cache would take {}, but {} is free. Run fewer sequences.", format_size(cache),
         format_size(available_memory()));
  }

  Rig rig(weights, options, size.sequences, length);
  rig.run({0, 1});  // brings the weights into memory
  Rates rates;
  rates.prefill = median_rate(size.sequences * size.prefill, size.repeats, [&] {
    rig.run({0, size.prefill});
  });
  if (size.depth > size.prefill) rig.run({size.prefill, size.depth});
  rates.decode = median_rate(size.sequences * size.decode, size.repeats, [&] {
    for (const size_t position : decoded.indices()) rig.run({position, position + 1});
  });
  return rates;
}

}  // namespace attn_run
