// Whole sequences through the decoder, with no scheduler between.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "attn_run/model/decoder.h"

namespace attn_run::test {

using Tokens = std::vector<TokenId>;
using Values = std::vector<float>;

struct Schedule {
  Compute compute;
  size_t chunk = 96;  // how many rows each sequence adds to a step
  Hook* hook = nullptr;
};

// For each sequence, [tokens, vocabulary]. The sequences run side by side, on pages that are interleaved
// and in reverse order.
inline std::vector<Values> batch_logits(const Weights& weights, const std::vector<Tokens>& sequences,
                                        const Schedule& schedule = {}) {
  size_t longest = 0;
  for (const Tokens& tokens : sequences) longest = std::max(longest, tokens.size());
  const size_t pages_each = divide_up(longest, page_size);
  std::vector<std::vector<PageId>> pages(sequences.size());
  for (size_t page = pages_each * sequences.size(); page-- > 0;)
    pages[page % sequences.size()].push_back(page);

  Decoder decoder(weights, schedule.compute, pages_each * sequences.size());
  std::vector<Values> logits(sequences.size());
  for (size_t first = 0; first < longest; first += schedule.chunk) {
    std::vector<Row> rows;
    for (uint32_t sequence = 0; sequence < sequences.size(); ++sequence) {
      const Tokens& tokens = sequences[sequence];
      for (uint32_t at = first; at < std::min(first + schedule.chunk, tokens.size()); ++at) {
        rows.push_back({sequence, at, tokens[at], true, pages[sequence].data()});
        rows.back().is_long = tokens.size() > weights.config.short_length();
      }
    }
    const Rows result = decoder.run({rows, schedule.hook});
    for (size_t r = 0; r < rows.size(); ++r) {
      Values& out = logits[rows[r].sequence];
      out.insert(out.end(), result[r].begin(), result[r].end());
    }
  }
  return logits;
}

inline Values logits(const Weights& weights, const Tokens& tokens, const Schedule& schedule = {}) {
  return batch_logits(weights, {tokens}, schedule).front();
}

// Infinite if the sizes differ or a value is NaN.
template <class A, class B>
double largest_difference(const A& a, const B& b) {
  double largest = a.size() == b.size() ? 0 : INFINITY;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    const double difference = std::abs(static_cast<double>(a[i]) - static_cast<double>(b[i]));
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

}  // namespace attn_run::test
